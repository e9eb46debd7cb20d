/* Neighbouring buckets are coalesced into tasks of about the advisory size, each for one thread. A bucket far above the
 * median is skewed: all threads share its table and split its probe rows, so every join type can be split.
 * Memory: a build side that does not fit, as when one key outgrows the budget, is joined a chunk at a time against the
 * whole probe side, whose match flags carry over. Nothing recurses. */
#include "exec/join/shuffled.h"

#include "base/memory.h"
#include "exec/bucket_groups.h"
#include "exec/join/hot_keys.h"
#include "exec/join/probe.h"

enum {
    MERGE_RUN_ROWS = 128 * 1024, /* Probe rows sorted at a time. */
    HASH_RUN_ROWS = 16 * 1024,
    TABLES_SHARE = 3, /* Of the memory limit, for the tables of all threads. */
    TEST_CHUNKS = 3,
};

typedef struct Task {
    PageList build, probe;
} Task;
typedef LIST(Task) TaskList;

typedef struct Shuffle {
    const Join *join;
    const Exchange *build, *probe;
    IndexMethod method;
    size_t table_budget;
    TaskList tasks, shared_tasks;
    atomic_uint chunked_count;
} Shuffle;

/* One pass of the probe side over one table. */
typedef struct Pass {
    const Shuffle *shuffle;
    Arena *arena;
    const JoinTable *table; /* NULL in the last pass, which pushes the flagged rows. */
    PageList pages;
    IndexList starts;
    uint8_t **matched; /* Per page, if flags carry over. */
} Pass;

static bool probe_page(const Pass *pass, Worker *worker, uint32_t page) {
    const Join *join = pass->shuffle->join;
    const Batch *rows = page_store_read(pass->shuffle->probe->store, worker->scratch, pass->pages.items[page]);
    uint8_t *matched = pass->matched ? pass->matched[page] : NULL;
    if (!pass->table) return join_emit_flagged(join, worker, !join->build_side, rows, matched);
    rows = join_prepare(join_probe(join), worker, rows);
    return join_emit_matches(join, worker, pass->table, rows, join_table_find(pass->table, join, worker->scratch, rows),
                             matched);
}

static bool probe_pages(void *argument, Worker *worker, uint32_t run) {
    const Pass *pass = argument;
    bool wanted = true;
    for (uint32_t page = pass->starts.items[run]; wanted && page < pass->starts.items[run + 1]; page++) {
        ArenaMark mark = arena_mark(worker->scratch);
        wanted = probe_page(pass, worker, page);
        arena_rewind(worker->scratch, mark);
    }
    return wanted;
}

static PageList some_pages(PageList pages, uint32_t first, uint32_t end) {
    return (PageList){first < end ? pages.items + first : NULL, end - first};
}

static bool merge_run(void *argument, Worker *worker, uint32_t run) {
    const Pass *pass = argument;
    const Join *join = pass->shuffle->join;
    PageList pages = some_pages(pass->pages, pass->starts.items[run], pass->starts.items[run + 1]);
    LoadedRows rows = rows_load((Crew){join->exec, worker}, pass->arena, join_probe(join), pass->shuffle->probe->store,
                                pages, LOAD_ALL);
    bool wanted = join_emit_probed(join, worker, pass->table, rows.batch,
                                   join_table_find(pass->table, join, worker->scratch, rows.batch));
    arena_destroy(rows.arena);
    return wanted;
}

static JoinTable *table_of(const Shuffle *shuffle, Crew crew, Arena *arena, PageList pages, IndexMethod method) {
    LoadedRows rows = rows_load(crew, arena, join_build(shuffle->join), shuffle->build->store, pages, LOAD_ALL);
    return join_table_create(crew, shuffle->join, rows, method);
}

static uint64_t merge_run_rows(const Shuffle *shuffle) {
    uint64_t row_bytes = join_table_cost(shuffle->probe->bytes / MAX(shuffle->probe->row_count, 1), 1);
    return MAX(MIN((uint64_t)MERGE_RUN_ROWS, shuffle->table_budget / shuffle->join->exec->worker_count / 2 / row_bytes),
               1);
}

static bool join_whole(const Shuffle *shuffle, Crew crew, Arena *arena, Task task) {
    /* A hot key's rows need no sorting, and only hashing lets threads share them evenly. */
    IndexMethod method = crew.alone ? shuffle->method : BY_HASHING;
    const JoinTable *table = table_of(shuffle, crew, arena, task.build, method);
    if (method == BY_MERGING) {
        Pass pass = {shuffle, arena, table, task.probe, pages_cut(arena, task.probe, merge_run_rows(shuffle))};
        return crew_run(crew, pass.starts.count - 1, merge_run, &pass) && join_emit_table(crew, shuffle->join, table);
    }
    Probe *probe = probe_create(crew, arena, shuffle->join, table);
    return pages_emit(crew, shuffle->probe->store, task.probe, &probe->sink) && probe_finish(probe);
}

/* Where the chunk of build pages that starts at `first` ends. */
static uint32_t chunk_end(const Shuffle *shuffle, PageList pages, uint32_t first, size_t budget) {
    if (shuffle->join->exec->settings->test_spill) return MIN(pages.count, first + pages.count / TEST_CHUNKS + 1);
    uint64_t bytes = 0, rows = 0;
    for (uint32_t end = first; end < pages.count; end++) {
        bytes += pages.items[end]->unpacked_bytes;
        rows += pages.items[end]->row_count;
        if (end > first && (join_table_cost(2 * bytes, rows) > budget || rows > TABLE_MAX_ROWS)) return end;
    }
    return pages.count;
}

static bool join_in_chunks(const Shuffle *shuffle, Crew crew, Arena *arena, Task task, size_t budget) {
    const Join *join = shuffle->join;
    Pass pass = {shuffle, arena, NULL, task.probe, pages_cut(arena, task.probe, HASH_RUN_ROWS)};
    if (join_side_is_flagged(join_probe(join))) pass.matched = arena_array(arena, uint8_t *, task.probe.count);
    for (uint32_t i = 0; pass.matched && i < task.probe.count; i++)
        pass.matched[i] = arena_calloc(arena, task.probe.items[i]->row_count);
    for (uint32_t first = 0, end; first < task.build.count; first = end) {
        end = chunk_end(shuffle, task.build, first, budget);
        JoinTable *table = table_of(shuffle, crew, arena, some_pages(task.build, first, end), BY_HASHING);
        pass.table = table;
        if (!crew_run(crew, pass.starts.count - 1, probe_pages, &pass) || !join_emit_table(crew, join, table))
            return false;
        join_table_destroy(table);
    }
    pass.table = NULL;
    return !pass.matched || crew_run(crew, pass.starts.count - 1, probe_pages, &pass);
}

static bool run_task(Shuffle *shuffle, Crew crew, Task task) {
    Arena *arena = arena_create(crew.exec->arena);
    size_t budget = shuffle->table_budget / (crew.alone ? crew.exec->worker_count : 1);
    bool fits = chunk_end(shuffle, task.build, 0, budget) == task.build.count;
    shuffle->chunked_count += !fits;
    bool wanted = fits ? join_whole(shuffle, crew, arena, task) : join_in_chunks(shuffle, crew, arena, task, budget);
    arena_destroy(arena);
    return wanted;
}

static bool run_task_alone(void *argument, Worker *worker, uint32_t index) {
    Shuffle *shuffle = argument;
    return run_task(shuffle, (Crew){shuffle->join->exec, worker}, shuffle->tasks.items[index]);
}

static Task task_of_buckets(const Shuffle *shuffle, IndexList buckets) {
    Arena *arena = shuffle->join->exec->arena;
    Task task = {0};
    list_each (bucket, buckets) {
        list_extend(arena, &task.build, shuffle->build->buckets[*bucket].pages);
        list_extend(arena, &task.probe, shuffle->probe->buckets[*bucket].pages);
    }
    return task;
}

static ShuffleOutcome plan_tasks(Shuffle *shuffle, Exchange *const sides[2]) {
    const Join *join = shuffle->join;
    Exec *exec = join->exec;
    if (join->terms.keys.count == 0) {
        list_push(exec->arena, &shuffle->shared_tasks,
                  {exchange_pages(shuffle->build), exchange_pages(shuffle->probe)});
        return (ShuffleOutcome){0};
    }
    uint64_t target =
        MIN((uint64_t)exec->settings->advisory_partition_bytes, shuffle->table_budget / 16 / exec->worker_count);
    BucketSides measured = {join->plan, {sides[0]->buckets, sides[1]->buckets}, sides[0]->bucket_count};
    BucketGroups groups = bucket_groups_plan(exec, join->metrics, measured, target);
    list_each (buckets, groups.tasks) list_push(exec->arena, &shuffle->tasks, task_of_buckets(shuffle, *buckets));
    list_each (skewed, groups.skewed) {
        bucket_note_split(exec, join->metrics, *skewed, "all threads");
        list_push(exec->arena, &shuffle->shared_tasks, task_of_buckets(shuffle, (IndexList){&skewed->index, 1}));
    }
    if (exec->observer && join->metrics) join_find_hot_keys(join, sides);
    return (ShuffleOutcome){groups.coalesced, groups.skewed.count > 0};
}

ShuffleOutcome join_shuffled(const Join *join, Exchange *const sides[2], IndexMethod method) {
    Exec *exec = join->exec;
    /* The tables, and the operators above, need the room more than pages that are read once. */
    for (int i = 0; i < 2; i++)
        if (memory_is_tight(memory_limit() / TABLES_SHARE)) page_store_spill(sides[i]->store);
    Shuffle shuffle = {join, sides[join->build_side], sides[!join->build_side], method,
                       MAX(memory_limit() / TABLES_SHARE, memory_available() / 2)};
    ShuffleOutcome outcome = plan_tasks(&shuffle, sides);
    bool wanted = crew_run((Crew){exec}, shuffle.tasks.count, run_task_alone, &shuffle);
    list_each (task, shuffle.shared_tasks) wanted = wanted && run_task(&shuffle, (Crew){exec}, *task);
    if (shuffle.chunked_count)
        metrics_note(exec, join->metrics,
                     "Joined %u partitions a chunk at a time, as their tables would not fit in %s.",
                     shuffle.chunked_count, bytes_text(exec->arena, shuffle.table_budget));
    return outcome;
}
