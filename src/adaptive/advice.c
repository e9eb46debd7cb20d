/* Each rule returns a sentence or NULL. A rule speaks only of work that is large, and a real share of the query's. */
#include "adaptive/advice.h"

#include "adaptive/driver.h"
#include "base/memory.h"
#include "catalog/files.h"
#include "exec/figures.h"

enum {
    LEAST_TIME_PERCENT = 5,
    MANY_ROWS = 1 << 18,
    MANY_PAIRS = 10 * 1000 * 1000,
    MANY_FILES = 100,
    SMALL_FILE_BYTES = 1 << 20,
    LARGE_TEXT_BYTES = 16 << 20,
    SELECTIVE_FACTOR = 50,
    EXPLOSION_FACTOR = 10,
    HOT_PERCENT = 10,
};

typedef struct Advising {
    Query *query;
    Arena *arena;
    const Step *step;
} Advising;

static uint64_t input_rows(const Step *step, uint32_t side) {
    return step->inputs[side] ? step->inputs[side]->row_count : 0;
}

static const char *field_name(const Plan *scan, ColumnId column) {
    return scan->table->fields.items[scan->fields.items[columns_find(scan->read, column)]].name;
}

/* "orders sorted by id"; "" if it is already; NULL if the side does not come straight from all of its files. */
static const char *order_to_write(const Advising *work, const JoinKey *key, uint32_t side) {
    const Plan *input = plan_input(work->step->plan, side);
    ColumnId column = plan_scan_column(input, demand_column(key->sides[side]));
    if (!column) return NULL;
    const Plan *scan = plan_scan_below(input);
    const Table *table = scan->table;
    if (2 * (double)input_rows(work->step, side) < table_row_count(work->query, table)) return NULL;
    FieldOrder order = table_field_order(work->query, table, scan->fields.items[columns_find(scan->read, column)]);
    return order == ORDER_UNKNOWN ? arena_printf(work->arena, "%s sorted by %s", table->name, field_name(scan, column))
                                  : "";
}

static const char *sort_the_files(const Advising *work) {
    const JoinChoice *join = &work->step->join;
    if (join->presorted || MIN(input_rows(work->step, 0), input_rows(work->step, 1)) < MANY_ROWS) return NULL;
    list_each (key, join->terms.keys) {
        Storage storage = type_storage(key->sides[0]->type);
        if (key->null_safe || (storage != STORAGE_INT && storage != STORAGE_STRING)) continue;
        const char *left = order_to_write(work, key, 0), *right = left ? order_to_write(work, key, 1) : NULL;
        if (!right || (!*left && !*right)) continue;
        if (strcmp(left, right) == 0) right = "";
        return arena_printf(work->arena, "Write %s%s%s, as Parquet, and this join needs no %s.", left,
                            *left && *right ? " and " : "", right,
                            join->is_partitioned ? "exchange" : "exchange and no table in memory");
    }
    return NULL;
}

static const char *add_a_key(const Advising *work) {
    const JoinTerms *terms = &work->step->join.terms;
    double pairs = (double)input_rows(work->step, 0) * (double)input_rows(work->step, 1);
    if (terms->keys.count || terms->bounds.count || pairs < MANY_PAIRS ||
        MIN(input_rows(work->step, 0), input_rows(work->step, 1)) < EXPLOSION_FACTOR)
        return NULL;
    return arena_printf(work->arena,
                        "This join has no key, so it pairs each of %lu rows with each of %lu. An equality or a range "
                        "between its sides, outside any OR, would let it skip most pairs.",
                        input_rows(work->step, 0), input_rows(work->step, 1));
}

static const char *check_duplicates(const Advising *work) {
    const Step *step = work->step;
    uint64_t larger = MAX(input_rows(step, 0), input_rows(step, 1)), rows = step->row_count;
    if (step->join.terms.keys.count == 0 || rows < MANY_PAIRS || rows < EXPLOSION_FACTOR * larger) return NULL;
    return arena_printf(work->arena,
                        "This join gives %.0f times the rows of its larger side, as its keys repeat on both sides. If "
                        "that is not meant, a key is missing or one side has duplicates.",
                        (double)rows / (double)MAX(larger, 1));
}

static const char *check_hot_key(const Advising *work) {
    const PartitionFigures *figures = work->step->metrics.partitions;
    if (!figures || figures->hot_keys.count == 0) return NULL;
    const HotKey *key = figures->hot_keys.items;
    if (key->row_count < MANY_ROWS || 100 * key->share < HOT_PERCENT) return NULL;
    bool is_split = figures->sizes.items[key->partition].task == PARTITION_SPLIT;
    return arena_printf(
        work->arena,
        "The key %s has about %.0f%% of the %s side's rows, %s. If it stands for an unknown value, make "
        "it NULL: such rows skip the exchange.",
        key->value, 100 * key->share, key->side ? "right" : "left",
        is_split ? "which all threads shared" : "which one thread joined alone");
}

static const char *drop_the_hint(const Advising *work) {
    const Step *step = work->step;
    const Settings *settings = work->query->settings;
    bool is_forced =
        step->join.hinted || settings->prefer_sort_merge || settings->broadcast_threshold_bytes != SETTING_UNSET;
    uint64_t smaller = MIN(input_rows(step, 0), input_rows(step, 1));
    uint64_t larger = MAX(input_rows(step, 0), input_rows(step, 1));
    if (!is_forced || !step->join.is_partitioned || step->join.presorted || step->metrics.spilled_bytes ||
        smaller >= MANY_ROWS || larger < MANY_ROWS)
        return NULL;
    return arena_printf(work->arena,
                        "A %s had both sides exchanged, though one has only %lu rows. Without it, the other side's %lu "
                        "rows need no exchange.",
                        step->join.hinted ? "hint" : "setting", smaller, larger);
}

static const char *write_parquet(const Advising *work) {
    const Table *table = work->step->plan->table;
    uint64_t bytes = work->step->metrics.scan->file_bytes;
    if (table->format == FORMAT_PARQUET || table->format == FORMAT_TEXT || bytes < LARGE_TEXT_BYTES) return NULL;
    return arena_printf(work->arena,
                        "Each query parses the %s of %s in %s again. Write it as Parquet once, and queries read only "
                        "the columns that they use.",
                        bytes_text(work->arena, bytes), table->format == FORMAT_CSV ? "CSV" : "JSON", table->name);
}

static const char *merge_small_files(const Advising *work) {
    const ScanFigures *scan = work->step->metrics.scan;
    if (scan->files.read < MANY_FILES || scan->file_bytes / scan->files.present >= SMALL_FILE_BYTES) return NULL;
    return arena_printf(work->arena, "%s has %lu files of about %s each. Fewer and larger files open faster.",
                        work->step->plan->table->name, scan->files.present,
                        bytes_text(work->arena, scan->file_bytes / scan->files.present));
}

/* The column that the expression compares with constants, or 0. */
static ColumnId bounded_column(const Expr *test) {
    if (test->kind != EXPR_IN && (test->kind != EXPR_COMPARE || test->op == CMP_NE)) return 0;
    for (uint32_t i = 1; i < test->args.count; i++)
        if (test->args.items[i]->kind != EXPR_LITERAL) return 0;
    return demand_column(test->args.items[0]);
}

/* Only where one column does all the filtering is it known to be worth sorting by. */
static const char *sort_for_the_filter(const Advising *work) {
    const Plan *plan = work->step->plan;
    const ScanFigures *scan = work->step->metrics.scan;
    if (!plan->condition || scan->row_count < MANY_ROWS || scan->row_groups.read < 2 ||
        2 * scan->row_groups.read < scan->row_groups.present ||
        MAX((double)work->step->row_count, plan->estimated_rows) * SELECTIVE_FACTOR > (double)scan->row_count)
        return NULL;
    ColumnId column = 0;
    ExprList tests = expr_conjuncts(work->arena, plan->condition);
    list_each (test, tests) {
        if ((*test)->kind == EXPR_IS_NOT_NULL) continue;
        if (!bounded_column(*test) || (column && column != bounded_column(*test))) return NULL;
        column = bounded_column(*test);
    }
    if (!column) return NULL;
    return arena_printf(work->arena,
                        "The filter kept %lu of %lu rows, yet %lu of %lu row groups had to be read. Write %s sorted or "
                        "partitioned by %s, and most are skipped.",
                        (uint64_t)work->step->row_count, scan->row_count, scan->row_groups.read,
                        scan->row_groups.present, plan->table->name, field_name(plan, column));
}

static const char *give_memory(const Advising *work) {
    uint64_t spilled = work->step->metrics.spilled_bytes;
    if (spilled == 0) return NULL;
    return arena_printf(work->arena,
                        "%s went to disk, as the memory budget is %s. A larger --memory keeps it in memory.",
                        bytes_text(work->arena, spilled), bytes_text(work->arena, memory_limit()));
}

typedef const char *(*Rule)(const Advising *work);

static void apply(const Advising *work, const Rule *rules, NameList *advice) {
    for (; *rules; rules++) {
        const char *sentence = (*rules)(work);
        if (sentence) list_push(work->arena, advice, sentence);
    }
}

NameList step_advice(Query *query, Arena *arena, const Step *step, uint64_t total_nanos, bool has_succeeded) {
    Advising work = {query, arena, step};
    NameList advice = {0};
    bool takes_time = has_succeeded && 100 * step->metrics.nanos >= LEAST_TIME_PERCENT * total_nanos;
    apply(&work, (const Rule[]){give_memory, NULL}, &advice);
    /* The cost of too many pairs may show in the operators above. */
    if (step->plan->kind == PLAN_JOIN) apply(&work, (const Rule[]){add_a_key, check_duplicates, NULL}, &advice);
    if (takes_time && step->plan->kind == PLAN_JOIN)
        apply(&work, (const Rule[]){sort_the_files, check_hot_key, drop_the_hint, NULL}, &advice);
    if (takes_time && step->plan->kind == PLAN_SCAN && step->metrics.scan)
        apply(&work, (const Rule[]){write_parquet, merge_small_files, sort_for_the_filter, NULL}, &advice);
    return advice;
}
