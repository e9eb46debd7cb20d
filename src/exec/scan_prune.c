/* Rules out row groups and pages by their statistics. Every answer errs towards reading. */
#include <stdlib.h>

#include "exec/scan_state.h"
#include "vector/compare.h"

/* The statistics of some rows: of one page if `page` is set, and then of one column only. */
typedef struct Region {
    const Scan *scan;
    const ScanFile *file;
    uint32_t row_group;
    const ParquetStatistics *page;
} Region;

static ParquetStatistics constant_statistics(const Vector *value, uint64_t row_count) {
    ParquetStatistics statistics = {.row_count = row_count};
    if (vector_is_null(value, 0)) {
        statistics.null_count = (int64_t)row_count;
    } else if (type_storage(value->type) == STORAGE_STRING) {
        statistics.has_range = true;
        statistics.min_string = statistics.max_string = *vector_string_at(value, 0);
    } else if (type_storage(value->type) == STORAGE_INT) {
        statistics.has_range = true;
        statistics.min_int = statistics.max_int = vector_int_at(value, 0);
    }
    return statistics;
}

ParquetStatistics scan_statistics(const Scan *scan, const ScanFile *file, uint32_t row_group, uint32_t column) {
    const ScanColumn *read = &scan->columns[column];
    if (file->logged) return file->logged[column];
    if (read->partition == NOT_PARTITION)
        return parquet_statistics(file->parquet, row_group, file->fields[column], read->field.type);
    return constant_statistics(file->table_file->partition_values[read->partition],
                               file->parquet->row_groups[row_group].row_count);
}

/* Whether a cast leaves every value, as statistics hold it, unchanged. */
static bool only_widens(const Type *from, const Type *to) {
    if (type_is_integral(from) && type_is_integral(to)) return to->id >= from->id;
    if (from->id == TYPE_FLOAT) return to->id == TYPE_DOUBLE;
    return from->id == TYPE_DECIMAL && to->id == TYPE_DECIMAL && from->scale == to->scale &&
           to->precision >= from->precision;
}

/* False unless the expression is a column. */
static bool find_statistics(const Region *region, const Expr *expr, ParquetStatistics *statistics) {
    while (expr->kind == EXPR_CAST && only_widens(expr->args.items[0]->type, expr->type)) expr = expr->args.items[0];
    int column = expr->kind == EXPR_COLUMN ? columns_find(region->scan->plan->read, expr->column) : -1;
    if (column < 0) return false;
    *statistics =
        region->page ? *region->page : scan_statistics(region->scan, region->file, region->row_group, (uint32_t)column);
    return true;
}

static bool all_null(const ParquetStatistics *statistics) {
    return statistics->null_count == (int64_t)statistics->row_count;
}

/* Whether `column op value` may be true for some row. */
static bool comparison_may_hold(const ParquetStatistics *statistics, CompareOp op, const Vector *values, uint32_t row) {
    if (all_null(statistics) || vector_is_null(values, row)) return false;
    if (!statistics->has_range) return true;
    int low, high; /* How the bounds compare with the value. */
    if (type_storage(values->type) == STORAGE_STRING) {
        low = string_compare(&statistics->min_string, vector_string_at(values, row));
        high = string_compare(&statistics->max_string, vector_string_at(values, row));
    } else if (type_is_floating(values->type)) {
        /* Bounds leave out NaN, which is the greatest value. */
        double value = vector_double_at(values, row);
        if (value != value || op == CMP_NE || op == CMP_GT || op == CMP_GE) return true;
        low = COMPARE(statistics->min_double, value);
        high = COMPARE(statistics->max_double, value);
    } else {
        low = COMPARE(statistics->min_int, vector_decimal_at(values, row));
        high = COMPARE(statistics->max_int, vector_decimal_at(values, row));
    }
    switch (op) {
    case CMP_NE: return low != 0 || high != 0;
    case CMP_LT: return low < 0;
    case CMP_LE: return low <= 0;
    case CMP_GT: return high > 0;
    case CMP_GE: return high >= 0;
    default: return low <= 0 && high >= 0;
    }
}

static bool compare_may_be(const Region *region, const Expr *expr, bool truth) {
    static const CompareOp mirrored[] = {CMP_EQ, CMP_NE, CMP_GT, CMP_GE, CMP_LT, CMP_LE, CMP_NULL_SAFE_EQ};
    static const CompareOp negated[] = {CMP_NE, CMP_EQ, CMP_GE, CMP_GT, CMP_LE, CMP_LT};
    bool flipped = expr->args.items[0]->kind == EXPR_LITERAL;
    const Expr *literal = expr->args.items[!flipped];
    ParquetStatistics statistics;
    if (literal->kind != EXPR_LITERAL || !find_statistics(region, expr->args.items[flipped], &statistics)) return true;
    CompareOp op = flipped ? mirrored[expr->op] : expr->op;
    if (op == CMP_NULL_SAFE_EQ && (!truth || vector_is_null(literal->value, 0))) return true;
    return comparison_may_hold(&statistics, truth ? op : negated[op], literal->value, 0);
}

static bool in_list_may_hold(const Region *region, const Expr *expr) {
    ParquetStatistics statistics;
    if (!find_statistics(region, expr->args.items[0], &statistics)) return true;
    for (uint32_t i = 1; i < expr->args.count; i++) {
        const Expr *item = expr->args.items[i];
        if (item->kind != EXPR_LITERAL || comparison_may_hold(&statistics, CMP_EQ, item->value, 0)) return true;
    }
    return false;
}

/* How a string's first `length` bytes compare with a prefix that long. */
static int compare_start(const String *string, const char *prefix, size_t length) {
    int order = memcmp(string_bytes(string), prefix, MIN(string->length, length));
    return order ? order : -(string->length < length);
}

/* startswith, and LIKE with a pattern that begins with plain text. */
static bool prefix_may_hold(const Region *region, const Expr *call) {
    bool like = strcmp(call->function->name, "like") == 0;
    if ((!like && strcmp(call->function->name, "startswith") != 0) || call->args.count != 2) return true;
    const Expr *pattern = call->args.items[1];
    ParquetStatistics statistics;
    if (pattern->kind != EXPR_LITERAL || vector_is_null(pattern->value, 0) ||
        !find_statistics(region, call->args.items[0], &statistics) || !statistics.has_range)
        return true;
    const String *text = vector_string_at(pattern->value, 0);
    const char *prefix = string_bytes(text);
    size_t length = 0;
    while (length < text->length && !(like && strchr("%_\\", prefix[length]))) length++;
    return compare_start(&statistics.min_string, prefix, length) <= 0 &&
           compare_start(&statistics.max_string, prefix, length) >= 0;
}

/* Whether a condition may be `truth`, and not the opposite or NULL, for some row. */
static bool may_be(const Region *region, const Expr *expr, bool truth) {
    error_check_stack();
    ParquetStatistics statistics;
    switch (expr->kind) {
    case EXPR_AND:
    case EXPR_OR: {
        bool one_suffices = (expr->kind == EXPR_OR) == truth;
        list_each (arg, expr->args)
            if (may_be(region, *arg, truth) == one_suffices) return one_suffices;
        return !one_suffices;
    }
    case EXPR_NOT: return may_be(region, expr->args.items[0], !truth);
    case EXPR_COMPARE: return compare_may_be(region, expr, truth);
    case EXPR_IN: return !truth || in_list_may_hold(region, expr);
    case EXPR_CALL: return !truth || prefix_may_hold(region, expr);
    case EXPR_IS_NULL:
    case EXPR_IS_NOT_NULL:
        if (!find_statistics(region, expr->args.items[0], &statistics)) return true;
        return (expr->kind == EXPR_IS_NULL) == truth ? statistics.null_count != 0 : !all_null(&statistics);
    case EXPR_COLUMN:
        if (!find_statistics(region, expr, &statistics)) return true;
        return !all_null(&statistics) &&
               (!statistics.has_range || (truth ? statistics.max_int != 0 : statistics.min_int == 0));
    case EXPR_LITERAL: return !vector_is_null(expr->value, 0) && vector_int_at(expr->value, 0) == truth;
    default: return true;
    }
}

static bool filter_may_pass(const KeyFilter *filter, const Type *type, const ParquetStatistics *statistics) {
    if (all_null(statistics)) return false;
    if (statistics->has_range && type_storage(type) == STORAGE_INT)
        return key_filter_overlaps(filter, (int64_t)statistics->min_int, (int64_t)statistics->max_int);
    if (!statistics->has_range || !filter->keys) return true;
    for (uint32_t row = 0; row < filter->keys->count; row++)
        if (comparison_may_hold(statistics, CMP_EQ, filter->keys, row)) return true;
    return false;
}

static bool step_may_pass(const Region *region, const ScanStep *step) {
    if (step->condition) return may_be(region, step->condition, true);
    uint32_t column = step->columns.items[0];
    ParquetStatistics statistics =
        region->page ? *region->page : scan_statistics(region->scan, region->file, region->row_group, column);
    return filter_may_pass(step->filter, region->scan->columns[column].field.type, &statistics);
}

/* Skipping rows would change what a seeded function gives for the others. */
static bool step_may_prune(const ScanStep *step) {
    return step->movable || expr_is_deterministic(step->condition);
}

bool scan_row_group_may_match(const Scan *scan, const ScanFile *file, uint32_t row_group) {
    Region region = {scan, file, row_group};
    list_each (step, scan->steps)
        if (step_may_prune(*step) && !step_may_pass(&region, *step)) return false;
    return true;
}

static void add_excluded_pages(const Scan *scan, Arena *arena, const Morsel *morsel, const ScanStep *step,
                               RowRangeList *excluded) {
    const ScanFile *file = morsel->file;
    uint32_t column = step->columns.items[0];
    ParquetPageList pages = parquet_page_statistics(arena, file->parquet, file->table_file->source, morsel->part,
                                                    file->fields[column], scan->columns[column].field.type);
    list_each (page, pages) {
        RowRange rows = {MAX(page->first_row, morsel->first_row),
                         MIN(page->first_row + page->statistics.row_count, morsel->end_row)};
        Region region = {scan, file, morsel->part, &page->statistics};
        if (rows.first < rows.end && !step_may_pass(&region, step)) list_push(arena, excluded, rows);
    }
}

static int compare_ranges(const void *a, const void *b) {
    return COMPARE(((const RowRange *)a)->first, ((const RowRange *)b)->first);
}

RowRangeList scan_matching_ranges(const Scan *scan, Arena *arena, const Morsel *morsel) {
    RowRangeList excluded = {0}, matching = {0};
    list_each (step, scan->steps)
        if ((*step)->columns.count == 1 && step_may_prune(*step))
            add_excluded_pages(scan, arena, morsel, *step, &excluded);
    list_push(arena, &excluded, (RowRange){morsel->end_row, morsel->end_row});
    qsort(excluded.items, excluded.count, sizeof *excluded.items, compare_ranges);
    uint64_t row = morsel->first_row;
    list_each (gap, excluded) {
        if (row < gap->first) list_push(arena, &matching, (RowRange){row, gap->first});
        row = MAX(row, gap->end);
    }
    return matching;
}
