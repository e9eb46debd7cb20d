/* Threads that share a table absorb skew on the probe side by themselves. Skew in the output is different: one batch
 * that meets a hot key can hold most of a join's pairs. Such a batch is put aside, and its pairs are later cut into
 * tiles of equal size, which all threads take. */
#include "exec/join/probe.h"

#include "vector/builder.h"

enum {
    HEAVY_BATCHES = 512,        /* A batch is heavy when its pairs fill this many. */
    TILE_BATCHES = 128,         /* And a tile's fill this many. */
    MOST_HEAVY_PER_WORKER = 64, /* More of them are work enough for all threads as they are. */
    MOST_TILES_PER_BATCH = 4096,
};

typedef struct Heavy {
    const Batch *rows; /* Prepared. */
    const RowRange *ranges;
    uint8_t *matched;
    uint64_t pair_count;
    uint32_t tile_count;
} Heavy;
typedef struct HeavyList {
    LIST(Heavy) batches;
} HeavyList;

static bool put_aside(const Probe *probe, Worker *worker, const Batch *rows, const RowRange *ranges) {
    uint64_t pair_count = 0, batch_rows = probe->crew.exec->batch_rows;
    for (uint32_t i = 0; i < rows->row_count; i++) pair_count += ranges[i].count;
    HeavyList *heavy = &probe->heavy[worker->index];
    if (pair_count < HEAVY_BATCHES * batch_rows || heavy->batches.count == MOST_HEAVY_PER_WORKER) return false;
    Arena *arena = worker->arena;
    list_push(arena, &heavy->batches,
              (Heavy){batch_copy(arena, rows), arena_copy(arena, ranges, rows->row_count * sizeof *ranges),
                      join_side_is_flagged(join_probe(probe->join)) ? arena_calloc(arena, rows->row_count) : NULL,
                      pair_count,
                      (uint32_t)MIN(pair_count / (TILE_BATCHES * batch_rows), (uint64_t)MOST_TILES_PER_BATCH)});
    return true;
}

static bool probe_push(Sink *sink, Worker *worker, const Batch *batch) {
    Probe *probe = (Probe *)sink;
    const Batch *rows = join_prepare(join_probe(probe->join), worker, batch);
    const RowRange *ranges = join_table_find(probe->table, probe->join, worker->scratch, rows);
    if (probe->heavy && put_aside(probe, worker, rows, ranges)) return true;
    if (join_emit_probed(probe->join, worker, probe->table, rows, ranges)) return true;
    probe->stopped = true;
    return false;
}

Probe *probe_create(Crew crew, Arena *arena, const Join *join, const JoinTable *table) {
    Probe *probe = arena_new(arena, Probe);
    *probe = (Probe){{probe_push}, crew, join, table};
    bool makes_pairs = join->emits_pairs || table->residual->condition;
    if (!crew.alone && crew.exec->worker_count > 1 && !table->unique && makes_pairs)
        probe->heavy = arena_zeros(arena, HeavyList, crew.exec->worker_count);
    return probe;
}

typedef struct Tiling {
    const Probe *probe;
    LIST(Heavy) batches;
} Tiling;

static bool run_tile(void *argument, Worker *worker, uint32_t tile) {
    const Tiling *tiling = argument;
    const Heavy *heavy = tiling->batches.items;
    for (; tile >= heavy->tile_count; heavy++) tile -= heavy->tile_count;
    uint64_t first = heavy->pair_count * tile / heavy->tile_count,
             end = heavy->pair_count * (tile + 1) / heavy->tile_count;
    RowRange *ranges = arena_zeros(worker->scratch, RowRange, heavy->rows->row_count);
    uint64_t before = 0;
    for (uint32_t i = 0; i < heavy->rows->row_count && before < end; before += heavy->ranges[i++].count) {
        uint64_t from = MAX(before, first), to = MIN(before + heavy->ranges[i].count, end);
        if (from < to)
            ranges[i] = (RowRange){heavy->ranges[i].first + (uint32_t)(from - before), (uint32_t)(to - from)};
    }
    return join_emit_matches(tiling->probe->join, worker, tiling->probe->table, heavy->rows, ranges, heavy->matched);
}

static bool emit_heavy_flagged(void *argument, Worker *worker, uint32_t index) {
    const Tiling *tiling = argument;
    const Join *join = tiling->probe->join;
    const Heavy *heavy = &tiling->batches.items[index];
    return join_emit_flagged(join, worker, !join->build_side, heavy->rows, heavy->matched);
}

static bool run_tiles(const Probe *probe) {
    Exec *exec = probe->crew.exec;
    Tiling tiling = {probe};
    for (uint32_t i = 0; i < exec->worker_count; i++)
        list_extend(exec->arena, &tiling.batches, probe->heavy[i].batches);
    if (tiling.batches.count == 0) return true;
    uint32_t tile_count = 0;
    double pair_count = 0;
    list_each (heavy, tiling.batches) {
        tile_count += heavy->tile_count;
        pair_count += (double)heavy->pair_count;
    }
    metrics_note(exec, probe->join->metrics, "Cut the %.0f pairs of %u heavy batches into %u tiles for all threads.",
                 pair_count, tiling.batches.count, tile_count);
    return crew_run(probe->crew, tile_count, run_tile, &tiling) &&
           crew_run(probe->crew, tiling.batches.count, emit_heavy_flagged, &tiling);
}

bool probe_finish(Probe *probe) {
    return !probe->stopped && (!probe->heavy || run_tiles(probe)) &&
           join_emit_table(probe->crew, probe->join, probe->table);
}
