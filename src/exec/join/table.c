#include "exec/join/table.h"

#include "base/cpu.h"
#include "exec/zeros.h"
#include "vector/compare.h"

enum {
    INDEX_BYTES_PER_ROW = 40,       /* Words, a hash table's lines, and its entries while it is built. */
    LEAST_FAN_OUT_FOR_BAND = 4,     /* Below this, judging each pair is cheaper than sorting and searching. */
    LEAST_FAN_OUT_FOR_OWN_KEYS = 4, /* From here on the build rows of pairs are near each other. */
    MOST_DICTIONARY_ROWS = 4096,    /* Up to this, computing once per build row pays for any large probe side. */
};

size_t join_table_cost(uint64_t page_bytes, uint64_t row_count) {
    return page_bytes + row_count * INDEX_BYTES_PER_ROW;
}

/* Moves the rows that cannot match to the end, or drops them. Returns how many can. */
static uint32_t set_hopeless_aside(Crew crew, const JoinSide *side, LoadedRows *rows, Arena *scratch) {
    uint32_t row_count = rows->batch->row_count;
    const uint8_t *hopeless = join_find_hopeless(side, scratch, rows->batch);
    if (!hopeless) return row_count;
    uint32_t *order = arena_array(scratch, uint32_t, 2 * (size_t)row_count);
    uint32_t hopeful_count = rows_where_not(hopeless, row_count, order);
    if (side->emits_unmatched) rows_where(hopeless, row_count, order + hopeful_count);
    rows_reorder(crew, rows, order, side->emits_unmatched ? row_count : hopeful_count);
    return hopeful_count;
}

static void build_index(JoinTable *table, const Join *join, IndexBuild *build, IndexMethod method) {
    const JoinSide *side = join_build(join);
    if (side->keys.count == 0) {
        build->group_count = 1;
        build->group_starts = crew_calloc(build->crew, build->scratch, build->row_count);
        build->group_starts[0] = 1;
        return;
    }
    const Batch *indexed = batch_slice(build->scratch, table->rows.batch, 0, build->row_count);
    build->keys = join_keys(side, build->scratch, indexed);
    table->code = word_code_choose(build->crew, build->arena, build->keys, side->keys.count);
    build->code = &table->code;
    build->any_row_will_do = table->code.exact && !join->emits_pairs && !table->matched && !join->residual.condition;
    KeyRange range = word_range(build->crew, build->scratch, build->code, build->keys);
    bool is_dense = key_range_is_dense(range, build->row_count);
    bool may_merge = method == BY_MERGING || (method == BY_MERGING_IF_ORDERED && table->code.exact);
    if (!is_dense && !may_merge) {
        table->hash = hash_index_build(build);
        return;
    }
    build->words = words_of_build(build->crew, build->scratch, build->code, build->keys);
    build->words_last = build->words == build->keys[0]->values;
    const Vector *words = vector_wrap(build->scratch, type_of(TYPE_LONG), build->row_count, build->words, NULL);
    if (table->code.exact && side->keys.count > 1) range = key_range_measure(build->crew, build->scratch, words);
    if (method == BY_MERGING || (may_merge && range.ascending && !is_dense)) {
        table->merge = merge_index_build(build, range.ascending);
    } else if (is_dense) {
        KeyFilter *present = key_filter_exact(build->crew, build->arena, words, range);
        table->dense = dense_index_build(build, present, range.ascending);
        present->keys = NULL; /* They lie in scratch memory. */
        present->key_count = build->group_count;
        table->present = present;
    } else {
        table->hash = hash_index_build(build);
    }
}

typedef struct Squares {
    const uint8_t *group_starts;
    atomic_uint_fast64_t sum;
} Squares;

static void square_groups(void *argument, Worker *worker, uint32_t first, uint32_t count) {
    Squares *work = argument;
    const uint8_t *starts = work->group_starts;
    uint64_t sum = 0, place = 0; /* A group that crosses spans counts as several, which is near enough. */
    for (size_t row = first; row < first + count; row++) {
        place = (place & (starts[row] - UINT64_C(1))) + 1;
        sum += 2 * place - 1;
    }
    work->sum += sum;
}

static double measure_fan_out(const IndexBuild *build) {
    Squares work = {build->group_starts};
    crew_run_spans(build->crew, build->row_count, square_groups, &work);
    return (double)work.sum / build->row_count;
}

typedef struct GroupCheck {
    const JoinTable *table;
    const JoinSide *side;
    const uint8_t *group_starts;
    atomic_bool mixed;
} GroupCheck;

static void check_groups(void *argument, Worker *worker, uint32_t first, uint32_t count) {
    GroupCheck *check = argument;
    Arena *scratch = worker->scratch;
    uint32_t *rows = arena_array(scratch, uint32_t, count), *previous = arena_array(scratch, uint32_t, count);
    count = rows_where_not(check->group_starts + first, count, rows);
    for (uint32_t i = 0; i < count; i++) previous[i] = (rows[i] += first) - 1;
    uint8_t *equal = memset(arena_alloc(scratch, count), 1, count);
    list_each (place, check->side->keys) {
        const Vector *key = check->table->rows.batch->columns[*place];
        vector_match(scratch, vector_select(scratch, key, rows, count), vector_select(scratch, key, previous, count),
                     equal);
    }
    if (memchr(equal, 0, count)) check->mixed = true;
}

static void apply_order(JoinTable *table, IndexBuild *build) {
    uint32_t row_count = table->rows.batch->row_count, *order = build->order;
    if (row_count > build->row_count) {
        order = memcpy(arena_array(build->scratch, uint32_t, row_count), order, build->row_count * sizeof *order);
        for (uint32_t row = build->row_count; row < row_count; row++) order[row] = row;
    }
    rows_reorder(build->crew, &table->rows, order, row_count);
}

static void arrange_groups(JoinTable *table, const Join *join, IndexBuild *build) {
    table->group_count = build->group_count;
    table->unique = !build->group_starts;
    table->fan_out = table->unique ? 1 : measure_fan_out(build);
    if (join->terms.bounds.count && table->fan_out >= LEAST_FAN_OUT_FOR_BAND) {
        table->band = band_index_build(join, build, table->rows.batch);
        table->residual = &join->residual_after_band;
    }
    if (build->order) apply_order(table, build);
    if (table->unique || table->code.exact || join->terms.keys.count == 0) return;
    GroupCheck check = {table, join_build(join), build->group_starts};
    crew_run_spans(build->crew, build->row_count, check_groups, &check);
    table->mixed_groups = check.mixed;
}

JoinTable *join_table_create(Crew crew, const Join *join, LoadedRows rows, IndexMethod method) {
    Arena *arena = rows.arena, *scratch = arena_create(arena);
    JoinTable *table = arena_new(arena, JoinTable);
    *table = (JoinTable){rows, .unique = true, .residual = &join->residual, .output = &join->output};
    table->indexed_count = set_hopeless_aside(crew, join_build(join), &table->rows, scratch);
    uint32_t row_count = table->rows.batch->row_count;
    if (join_side_is_flagged(join_build(join))) table->matched = crew_calloc(crew, arena, row_count);
    if (table->indexed_count) {
        IndexBuild build = {crew, arena, scratch, .row_count = table->indexed_count};
        build_index(table, join, &build, method);
        arrange_groups(table, join, &build);
    }
    arena_destroy(scratch);
    if (row_count > MOST_DICTIONARY_ROWS && table->fan_out < LEAST_FAN_OUT_FOR_OWN_KEYS)
        table->output = &join->output_by_probe;
    for (uint32_t i = 0; !crew.alone && row_count <= MOST_DICTIONARY_ROWS && i < rows.batch->column_count; i++)
        if (table->rows.batch->columns[i]->form == VECTOR_FLAT)
            ((Vector *)table->rows.batch->columns[i])->dictionary_id = vector_next_dictionary_id();
    return table;
}

void join_table_carry(Crew crew, const Join *join, JoinTable *table, double probe_rows) {
    enum { LEAST_PROBES_PER_ROW = 2 };
    IndexList wanted = table->output->sources[join->build_side];
    bool needs_rows = table->matched || table->residual->condition || !table->code.exact;
    if (!table->unique || needs_rows || !join->emits_pairs || !(table->hash || table->dense)) return;
    size_t row_count = table->indexed_count;
    if (row_count * wanted.count * sizeof(uint32_t) < CACHED_BYTES / 2 ||
        probe_rows < (double)(LEAST_PROBES_PER_ROW * row_count))
        return;
    const Cargo *cargo = cargo_create(crew, table->rows.arena, table->rows.batch, wanted,
                                      table->hash ? hash_index_room(table->hash) : UINT32_MAX);
    if (cargo && table->hash) hash_index_carry(crew, table->hash, cargo);
    if (cargo && (table->hash || dense_index_carry(crew, table->dense, table->group_count, cargo)))
        table->cargo = cargo;
}

void join_table_shed(JoinTable *table) {
    if (table->cargo) arena_reset(table->rows.arrays);
}

void join_table_destroy(JoinTable *table) {
    if (table) arena_destroy(table->rows.arena);
}

uint8_t *join_table_compare(const JoinTable *table, const Join *join, Arena *scratch, const Batch *probe,
                            const uint32_t *probe_rows, const uint32_t *build_rows, uint32_t count) {
    uint8_t *equal = memset(arena_alloc(scratch, count), 1, count);
    const Vector **probe_keys = join_keys(join_probe(join), scratch, probe);
    const Vector **build_keys = join_keys(join_build(join), scratch, table->rows.batch);
    for (uint32_t i = 0; i < join->terms.keys.count; i++)
        vector_match(scratch, vector_select(scratch, probe_keys[i], probe_rows, count),
                     vector_select(scratch, build_keys[i], build_rows, count), equal);
    return equal;
}

/* The rows of a range have equal keys, so its first speaks for all. */
static void drop_false_hits(const JoinTable *table, const Join *join, Arena *scratch, const Batch *probe,
                            RowRange *ranges) {
    uint32_t *probe_rows = arena_array(scratch, uint32_t, probe->row_count), count = 0;
    uint32_t *build_rows = arena_array(scratch, uint32_t, probe->row_count);
    for (uint32_t row = 0; row < probe->row_count; row++) {
        probe_rows[count] = row;
        build_rows[count] = ranges[row].first;
        count += ranges[row].count > 0;
    }
    const uint8_t *equal = join_table_compare(table, join, scratch, probe, probe_rows, build_rows, count);
    for (uint32_t i = 0; i < count; i++)
        if (!equal[i]) ranges[probe_rows[i]].count = 0;
}

static ALWAYS_INLINE void clear_hopeless_loop(const uint8_t *restrict hopeless, uint32_t count,
                                              uint64_t *restrict ranges) {
    for (size_t i = 0; i < count; i++) ranges[i] &= hopeless[i] - UINT64_C(1);
}
SIMD_KERNEL(void, clear_hopeless, (const uint8_t *hopeless, uint32_t count, uint64_t *ranges),
            (hopeless, count, ranges))

RowRange *join_table_find(const JoinTable *table, const Join *join, Arena *scratch, const Batch *probe) {
    uint32_t count = probe->row_count;
    if (table->indexed_count == 0) return arena_zeros(scratch, RowRange, count);
    RowRange *ranges = arena_array(scratch, RowRange, count);
    ArenaMark mark = arena_mark(scratch);
    const uint8_t *hopeless = join_find_hopeless(join_probe(join), scratch, probe);
    if (join->terms.keys.count == 0) {
        for (uint32_t i = 0; i < count; i++) ranges[i] = (RowRange){0, table->indexed_count};
    } else {
        const int64_t *words =
            words_of_probe(&table->code, scratch, join_keys(join_probe(join), scratch, probe), &hopeless);
        if (table->dense)
            dense_index_find(table->dense, words, count, ranges);
        else if (table->hash)
            hash_index_find(table->hash, scratch, words, count, ranges);
        else
            merge_index_find(table->merge, scratch, words, count, ranges);
    }
    if (hopeless) clear_hopeless(hopeless, count, (uint64_t *)ranges);
    if (join->terms.keys.count && !table->code.exact && !table->mixed_groups)
        drop_false_hits(table, join, scratch, probe, ranges);
    if (table->band) band_index_narrow(table->band, join, scratch, probe, ranges);
    arena_rewind(scratch, mark);
    return ranges;
}
