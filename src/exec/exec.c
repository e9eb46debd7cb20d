#include "exec/exec.h"

#include "base/memory.h"
#include "exec/observer.h"
#include "profile/profile.h"

Exec *exec_create(Query *query) {
    Arena *arena = arena_create(query->arena);
    Exec *exec = arena_new(arena, Exec);
    uint32_t count = (uint32_t)MAX(query->settings->thread_count, 1);
    *exec = (Exec){query, arena, query->settings, (uint32_t)query->settings->batch_rows, count};
    char *memory = arena_alloc(arena, (count + 1) * sizeof(Worker));
    exec->workers = (Worker *)(memory + -(uintptr_t)memory % _Alignof(Worker));
    for (uint32_t i = 0; i < count; i++) exec->workers[i] = (Worker){i, arena_create(arena), arena_create(arena)};
    return exec;
}

bool sink_push_all(const Exec *exec, Sink *sink, Worker *worker, const Batch *batch) {
    if (batch->row_count <= exec->batch_rows) return sink_push(sink, worker, batch);
    bool wanted = true;
    for (uint32_t first = 0; wanted && first < batch->row_count; first += exec->batch_rows) {
        query_check(exec->query);
        ArenaMark mark = arena_mark(worker->scratch);
        uint32_t count = MIN(exec->batch_rows, batch->row_count - first);
        wanted = sink->push(sink, worker, batch_slice(worker->scratch, batch, first, count));
        arena_rewind(worker->scratch, mark);
    }
    return wanted;
}

void metrics_note(Exec *exec, Metrics *metrics, const char *format, ...) {
    if (!metrics) return;
    va_list arguments;
    va_start(arguments, format);
    const char *note = arena_vprintf(exec->arena, format, arguments);
    va_end(arguments);
    list_push(exec->arena, &metrics->notes, note);
}

const char *bytes_text(Arena *arena, uint64_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    uint32_t unit = (bit_length(bytes | 1) - 1) / 10;
    return arena_printf(arena, "%.1f %s", (double)bytes / (double)(UINT64_C(1) << 10 * unit), units[unit]);
}

Metrics *worker_switch(Worker *worker, Metrics *next) {
    Metrics *last = worker->timed;
    if (!last && !next) return NULL;
    int64_t now = clock_nanos();
    if (last) last->nanos += (uint64_t)(now - worker->timed_since);
    worker->timed = next;
    worker->timed_since = now;
    return last;
}

/* As worker_switch, where a morsel or the driving thread's own work starts or ends. */
static void begin_phase(const Exec *exec, Worker *worker, Metrics *next) {
    worker_switch(worker, next);
    struct Profile *profile = exec->observer->profile;
    if (worker->phase && profile)
        profile_add_span(profile, worker->index, worker->phase->id, worker->phase_since, worker->timed_since);
    worker->phase = next;
    worker->phase_since = worker->timed_since;
}

void exec_enter(Exec *exec, Metrics *phase) {
    if (!phase->id && exec->observer->profile) phase->id = profile_new_id(exec->observer->profile);
    exec->phase = phase;
    begin_phase(exec, &exec->workers[0], phase);
}

void exec_leave(Exec *exec) {
    for (uint32_t i = 0; i < exec->worker_count; i++) begin_phase(exec, &exec->workers[i], NULL);
    exec->phase = NULL;
    exec->observer = NULL;
}

void exec_offer_look(const Exec *exec, const Worker *worker) {
    enum { LOOK_NANOS = 100 * 1000 * 1000 };
    Observer *observer = exec->observer;
    if (worker->index != 0 || worker->timed_since < observer->next_look_nanos) return;
    observer->look(observer);
    observer->next_look_nanos = clock_nanos() + LOOK_NANOS;
}

typedef struct MorselRun {
    Exec *exec;
    MorselBody body;
    void *argument;
    const uint32_t *starts; /* Per task. NULL if each is one morsel. */
    uint64_t first_sequence;
    atomic_uint last_wanted;
} MorselRun;

static bool run_body(MorselBody body, void *argument, Worker *worker, uint32_t morsel) {
    ArenaMark mark = arena_mark(worker->scratch);
    bool wanted = body(argument, worker, morsel);
    arena_rewind(worker->scratch, mark);
    return wanted;
}

static void run_morsel(MorselRun *run, uint32_t morsel, uint32_t worker_index) {
    if (morsel > run->last_wanted) return;
    Worker *worker = &run->exec->workers[worker_index];
    worker->sequence = run->first_sequence + morsel;
    Observer *observer = run->exec->observer;
    if (observer) begin_phase(run->exec, worker, run->exec->phase);
    if (!run_body(run->body, run->argument, worker, morsel)) run->last_wanted = morsel;
    if (!observer) return;
    begin_phase(run->exec, worker, NULL);
    observer->finished_morsels++;
    exec_offer_look(run->exec, worker);
}

static void run_task(void *argument, uint32_t task, uint32_t worker_index) {
    MorselRun *run = argument;
    uint32_t end = run->starts ? run->starts[task + 1] : task + 1;
    for (uint32_t morsel = run->starts ? run->starts[task] : task; morsel < end; morsel++)
        run_morsel(run, morsel, worker_index);
}

static bool run_on_all(MorselRun run, uint32_t task_count) {
    Exec *exec = run.exec;
    uint32_t morsel_count = run.starts ? run.starts[task_count] : task_count;
    run.first_sequence = exec->first_sequence = exec->next_sequence;
    run.last_wanted = UINT32_MAX;
    exec->next_sequence += morsel_count;
    if (exec->observer) {
        exec->observer->morsel_count = morsel_count;
        exec->observer->finished_morsels = 0;
        /* The driving thread's wait for the others is nobody's work. */
        begin_phase(exec, &exec->workers[0], NULL);
    }
    tasks_run(exec->query, task_count, run_task, &run);
    if (exec->observer) {
        begin_phase(exec, &exec->workers[0], exec->phase);
        exec->observer->morsel_count = 0;
    }
    return run.last_wanted == UINT32_MAX;
}

bool crew_run(Crew crew, uint32_t count, MorselBody body, void *argument) {
    if (!crew.alone) return run_on_all((MorselRun){crew.exec, body, argument}, count);
    for (uint32_t morsel = 0; morsel < count; morsel++) {
        query_check(crew.exec->query);
        if (!run_body(body, argument, crew.alone, morsel)) return false;
    }
    return true;
}

void exec_morsel_runs(Exec *exec, IndexList starts, MorselBody body, void *argument) {
    run_on_all((MorselRun){exec, body, argument, starts.items}, starts.count - 1);
}

void exec_morsels(Exec *exec, uint32_t count, MorselBody body, void *argument) {
    crew_run((Crew){exec}, count, body, argument);
}

typedef struct SpanRun {
    SpanBody body;
    void *argument;
    uint32_t row_count;
} SpanRun;

static bool run_span(void *argument, Worker *worker, uint32_t span) {
    const SpanRun *run = argument;
    uint32_t first = span * SPAN_ROWS;
    run->body(run->argument, worker, first, MIN((uint32_t)SPAN_ROWS, run->row_count - first));
    return true;
}

void crew_run_spans(Crew crew, uint32_t row_count, SpanBody body, void *argument) {
    crew_run(crew, DIVIDE_UP(row_count, SPAN_ROWS), run_span, &(SpanRun){body, argument, row_count});
}

bool exec_should_spill(const Exec *exec, size_t extra_bytes) {
    return exec->settings->test_spill || memory_is_tight(extra_bytes);
}

struct Projection {
    const Query *query;
    ExprList exprs;
    ColumnList input;
    Evaluator **evaluators;
};

Projection *projection_create(Exec *exec, ExprList exprs, ColumnList input) {
    Projection *projection = arena_new(exec->arena, Projection);
    *projection = (Projection){exec->query, exprs, input, arena_zeros(exec->arena, Evaluator *, exec->worker_count)};
    return projection;
}

static Evaluator *evaluator_of(Projection *projection, Worker *worker) {
    Evaluator **evaluator = &projection->evaluators[worker->index];
    if (!*evaluator)
        *evaluator = evaluator_create(worker->arena, projection->query, projection->exprs, projection->input);
    return *evaluator;
}

Batch *projection_run(Projection *projection, Worker *worker, const Batch *batch) {
    return evaluator_run(evaluator_of(projection, worker), worker->scratch, batch);
}

uint32_t projection_select(Projection *projection, Worker *worker, const Batch *batch, uint32_t *rows) {
    return evaluator_select(evaluator_of(projection, worker), worker->scratch, batch, rows);
}
