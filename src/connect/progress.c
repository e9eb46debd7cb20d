#include "connect/progress.h"

#include <stdio.h>

#include "base/task_watch.h"

enum {
    INTERVAL_NANOS = 500 * 1000 * 1000,
    MAX_STAGES = 64, /* The oldest are then left out. */
};

typedef Pb__ExecuteResponse__Progress__Stage ReportedStage;

typedef struct Reporter {
    Rpc *rpc;
    const Pb__ExecuteRequest *message;
    int64_t due_nanos;
    uint32_t sent_count, stage_count;
    ReportedStage stages[MAX_STAGES];
} Reporter;

static void record(Reporter *reporter, TaskProgress progress) {
    ReportedStage *stage = reporter->stage_count ? &reporter->stages[reporter->stage_count - 1] : NULL;
    if (stage && stage->id != progress.stage) {
        stage->finished_tasks = stage->tasks;
        stage->done = true;
        stage = NULL;
    }
    if (!stage) {
        if (reporter->stage_count == MAX_STAGES)
            memmove(reporter->stages, reporter->stages + 1, --reporter->stage_count * sizeof *stage);
        stage = &reporter->stages[reporter->stage_count++];
        pb__execute_response__progress__stage__init(stage);
        stage->id = progress.stage;
        stage->tasks = progress.count;
    }
    stage->finished_tasks = MAX(stage->finished_tasks, (int64_t)progress.finished);
    stage->done = stage->finished_tasks == stage->tasks;
}

static void send_if_due(void *argument, TaskProgress now) {
    Reporter *reporter = argument;
    if (clock_nanos() < reporter->due_nanos) return;
    record(reporter, now);
    ReportedStage *stages[MAX_STAGES];
    for (uint32_t i = 0; i < reporter->stage_count; i++) stages[i] = &reporter->stages[i];
    Pb__ExecuteResponse__Progress progress = PB__EXECUTE_RESPONSE__PROGRESS__INIT;
    progress.n_stages = reporter->stage_count;
    progress.stages = stages;
    progress.running_tasks = now.running;

    char id[32];
    snprintf(id, sizeof id, "progress-%u", ++reporter->sent_count);
    Pb__ExecuteResponse response = PB__EXECUTE_RESPONSE__INIT;
    response.session_id = reporter->message->session_id;
    response.operation_id = reporter->message->operation_id;
    response.response_id = id;
    response.progress = &progress;
    rpc_send(reporter->rpc, &response);
    reporter->due_nanos = clock_nanos() + INTERVAL_NANOS;
}

static void stop(void *unused) {
    tasks_watch(NULL, NULL);
}

void progress_report(Arena *holder, Rpc *rpc, const Pb__ExecuteRequest *message) {
    Reporter *reporter = arena_new(holder, Reporter);
    *reporter = (Reporter){rpc, message, clock_nanos() + INTERVAL_NANOS};
    arena_on_release(holder, stop, NULL);
    tasks_watch(send_if_due, reporter);
}
