/* A probe row with its range is a run: one value repeated beside consecutive ones. Filling and copying a cache line at
 * a time is several times faster than listing row numbers and gathering by them. */
#include "exec/join/runs.h"

#include "base/cpu.h"

enum { LEAST_RUN_ROWS = 12, MOST_RUN_ROWS = 1024, STEP_BYTES = 64 };

typedef struct Run {
    uint32_t probe_row, build_row, count;
} Run;

static bool is_plain(const Vector *column) {
    return type_storage(column->type) < STORAGE_STRING && type_width(column->type) <= sizeof(int64_t);
}

bool join_runs_pay(const Join *join, const JoinTable *table, const Batch *probe, const RowRange *ranges) {
    if (!join->emits_pairs || table->residual->condition || table->mixed_groups) return false;
    for (uint32_t side = 0; side < 2; side++) {
        const Batch *rows = side == join->build_side ? table->rows.batch : probe;
        list_each (source, join->output.sources[side])
            if (!is_plain(rows->columns[*source])) return false;
    }
    uint64_t pair_count = 0, run_count = 0;
    for (uint32_t i = 0; i < probe->row_count; i++) {
        pair_count += ranges[i].count;
        run_count += ranges[i].count > 0;
    }
    return pair_count >= run_count * LEAST_RUN_ROWS && pair_count < run_count * MOST_RUN_ROWS;
}

static ALWAYS_INLINE void repeat_ints(char *restrict out, const void *values, const uint32_t width, const Run *runs,
                                      uint32_t run_count) {
    for (const Run *run = runs; run < runs + run_count; out += (size_t)run++->count * width) {
        int64_t value = load_int(values, run->probe_row, width);
        for (size_t done = 0; done < run->count; done += STEP_BYTES / width)
            for (size_t i = 0; i < STEP_BYTES / width; i++) store_int(out, done + i, width, value);
    }
}

static ALWAYS_INLINE void write_runs_loop(char *restrict out, const char *values, uint32_t width, bool is_build,
                                          const Run *runs, uint32_t run_count) {
    if (is_build) {
        for (const Run *run = runs; run < runs + run_count; out += (size_t)run++->count * width) {
            const char *from = values + (size_t)run->build_row * width;
            for (size_t done = 0; done < (size_t)run->count * width; done += STEP_BYTES) {
                memcpy(out + done, from + done, STEP_BYTES);
                __asm__(""); /* Keeps the loop from becoming a call to memcpy. */
            }
        }
        return;
    }
    switch (width) {
    case 1: repeat_ints(out, values, 1, runs, run_count); break;
    case 2: repeat_ints(out, values, 2, runs, run_count); break;
    case 4: repeat_ints(out, values, 4, runs, run_count); break;
    default: repeat_ints(out, values, 8, runs, run_count);
    }
}
SIMD_KERNEL(void, write_runs,
            (char *out, const char *values, uint32_t width, bool is_build, const Run *runs, uint32_t run_count),
            (out, values, width, is_build, runs, run_count))

typedef struct Runs {
    const Join *join;
    Worker *worker;
    const Batch *sides[2]; /* The probe side's columns are flat or constant. */
    Run *items;
    uint32_t count, pair_count;
} Runs;

static void *expand(const Runs *runs, const void *values, uint32_t width, bool is_build) {
    if (!values) return NULL;
    char *out = arena_alloc(runs->worker->scratch, (size_t)runs->pair_count * width + STEP_BYTES);
    write_runs(out, values, width, is_build, runs->items, runs->count);
    return out;
}

static bool push_runs(Runs *runs) {
    const Join *join = runs->join;
    Arena *scratch = runs->worker->scratch;
    query_check(join->exec->query);
    ArenaMark mark = arena_mark(scratch);
    Batch *out = batch_new(scratch, join->output.count, runs->pair_count);
    for (uint32_t side = 0; side < 2; side++) {
        for (uint32_t i = 0; i < join->output.sources[side].count; i++) {
            const Vector *column = runs->sides[side]->columns[join->output.sources[side].items[i]];
            bool is_build = side == join->build_side;
            out->columns[join->output.targets[side].items[i]] =
                column->form == VECTOR_CONSTANT ? vector_constant(scratch, column, 0, runs->pair_count)
                                                : vector_wrap(scratch, column->type, runs->pair_count,
                                                              expand(runs, column->values, column->width, is_build),
                                                              expand(runs, column->nulls, 1, is_build));
        }
    }
    bool wanted = sink_push(join->next, runs->worker, out);
    arena_rewind(scratch, mark);
    runs->count = runs->pair_count = 0;
    return wanted;
}

static void prefetch_run(const Runs *runs, RowRange range) {
    const Join *join = runs->join;
    list_each (source, join->output.sources[join->build_side]) {
        const Vector *column = runs->sides[join->build_side]->columns[*source];
        const char *values = (const char *)column->values + (size_t)range.first * column->width;
        for (size_t done = 0; done < (size_t)range.count * column->width; done += STEP_BYTES)
            __builtin_prefetch(values + done);
    }
}

bool join_emit_runs(const Join *join, Worker *worker, const JoinTable *table, const Batch *probe,
                    const RowRange *ranges) {
    uint32_t capacity = join->exec->batch_rows;
    Batch *flat = batch_slice(worker->scratch, probe, 0, probe->row_count);
    list_each (source, join->output.sources[!join->build_side])
        if (flat->columns[*source]->form == VECTOR_DICTIONARY)
            flat->columns[*source] = vector_flat(worker->scratch, flat->columns[*source]);
    Runs runs = {join, worker, .items = arena_array(worker->scratch, Run, MIN(capacity, probe->row_count))};
    runs.sides[join->build_side] = table->rows.batch;
    runs.sides[!join->build_side] = flat;
    for (uint32_t row = 0; row < probe->row_count; row++) {
        for (RowRange rest = ranges[row]; rest.count;) {
            uint32_t count = MIN(rest.count, capacity - runs.pair_count);
            prefetch_run(&runs, (RowRange){rest.first, count});
            runs.items[runs.count++] = (Run){row, rest.first, count};
            runs.pair_count += count;
            rest = (RowRange){rest.first + count, rest.count - count};
            if (runs.pair_count == capacity && !push_runs(&runs)) return false;
        }
    }
    return runs.count == 0 || push_runs(&runs);
}
