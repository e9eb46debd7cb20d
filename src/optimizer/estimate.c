#include "optimizer/estimate.h"

#include <math.h>

#include "catalog/files.h"
#include "optimizer/passes.h"

/* Work per row, where a probe of a table that fits the cache is 1. */
#define DECODE_WORK_PER_BYTE 0.06
#define BUILD_WORK 2.0
#define BUILD_WORK_PER_BYTE 0.1
#define CACHE_MISS_WORK 3.0
#define OUTPUT_WORK 1.0
#define NESTED_LOOP_WORK 0.2
#define GROUP_WORK 4.0
#define KEY_WORK_PER_BYTE 0.1
#define CALL_WORK 0.5
#define SORT_WORK 8.0
#define CACHED_ROWS 200e3
/* Groups in the millions are partitioned and merged, which costs more than a probe of as many. */
#define MERGE_WORK 8.0
#define UNMERGED_GROUPS 2e6

#define MOST_ROWS 1e100
#define ELEMENTS_PER_ROW 4.0
#define DAYS_PER_YEAR 365.25

typedef struct EstimateCache {
    struct CacheSlot {
        const Plan *plan;
        const Estimate *estimate;
    } * slots;
    uint32_t count, capacity;
} EstimateCache;

static struct CacheSlot *cache_slot(const EstimateCache *cache, const Plan *plan) {
    uint32_t place = hash_u64((uintptr_t)plan) & (cache->capacity - 1);
    while (cache->slots[place].plan && cache->slots[place].plan != plan) place = (place + 1) & (cache->capacity - 1);
    return &cache->slots[place];
}

static EstimateCache *cache_with_room(Optimizer *optimizer) {
    EstimateCache *old = optimizer->estimates;
    if (old && 2 * old->count < old->capacity) return old;
    EstimateCache *cache = optimizer->estimates = arena_new(optimizer->arena, EstimateCache);
    cache->count = old ? old->count : 0;
    cache->capacity = old ? 4 * old->capacity : 128;
    cache->slots = arena_zeros(optimizer->arena, struct CacheSlot, cache->capacity);
    for (uint32_t i = 0; old && i < old->capacity; i++)
        if (old->slots[i].plan) *cache_slot(cache, old->slots[i].plan) = old->slots[i];
    return cache;
}

double cost_row_bytes(ColumnList columns) {
    enum { STRING_BYTES = 40, NESTED_BYTES = 64 };
    double bytes = 0;
    list_each (column, columns)
        bytes += type_is_nested(column->type)                   ? NESTED_BYTES
                 : type_storage(column->type) == STORAGE_STRING ? STRING_BYTES
                                                                : type_width(column->type);
    return bytes;
}

static double miss_work(double table_rows) {
    return CACHE_MISS_WORK * table_rows / (table_rows + CACHED_ROWS);
}

double cost_of_join(double build_rows, double build_bytes, double probe_rows, double output_rows, bool has_keys) {
    double build = build_rows * (BUILD_WORK + BUILD_WORK_PER_BYTE * build_bytes + miss_work(build_rows));
    double probe = probe_rows * (1 + (has_keys ? miss_work(build_rows) : NESTED_LOOP_WORK * build_rows));
    return build + probe + output_rows * OUTPUT_WORK;
}

double cost_of_aggregate(double rows, double groups, ColumnList keys, uint32_t call_count) {
    double row_work = 1 + KEY_WORK_PER_BYTE * cost_row_bytes(keys) + CALL_WORK * call_count + miss_work(groups);
    return rows * (row_work + MERGE_WORK * groups / (groups + UNMERGED_GROUPS)) + groups * GROUP_WORK;
}

static ColumnEstimate unknown_column(const void *origin, double rows) {
    return (ColumnEstimate){.domain = fmax(rows, 1),
                            .most_rows = rows,
                            .origin = origin,
                            .origin_rows = rows,
                            .keyed = origin,
                            .keyed_rows = rows};
}

/* Statistics can cost a sample, so they are fetched only for the columns that matter. */
static ColumnEstimate with_statistics(Optimizer *optimizer, ColumnEstimate column) {
    if (!column.table) return column;
    FieldStatistics known = table_field_statistics(optimizer->query, column.table, column.field);
    const Type *type = column.table->fields.items[column.field].type;
    double unit = type->id == TYPE_DECIMAL ? pow(10, -type->scale) : 1;
    column.table = NULL;
    column.has_range = known.has_range && isfinite(known.max - known.min);
    column.min = known.min * unit;
    column.max = known.max * unit;
    column.null_fraction = known.null_fraction;
    if (known.distinct_count > 0)
        column.domain = fmax(known.distinct_count, 1);
    else if (type->id == TYPE_BOOLEAN)
        column.domain = 2;
    return column;
}

static const ColumnEstimate *find_column(const Estimate *estimate, ColumnId id) {
    list_each (column, estimate->columns)
        if (column->id == id) return column;
    return NULL;
}

static ColumnEstimate estimate_literal(const Expr *literal) {
    ColumnEstimate result = {.domain = 1, .most_rows = 1, .null_fraction = expr_is_null_literal(literal)};
    if (expr_is_null_literal(literal)) return result;
    const Type *type = literal->type;
    if (type_is_floating(type))
        result.min = vector_double_at(literal->value, 0);
    else if (type->id == TYPE_DECIMAL)
        result.min = (double)vector_decimal_at(literal->value, 0) * pow(10, -type->scale);
    else if (type_storage(type) == STORAGE_INT)
        result.min = (double)vector_int_at(literal->value, 0);
    else
        return result;
    result.has_range = isfinite(result.min);
    result.max = result.min;
    return result;
}

/* The most values that a call can give, where its function tells. */
static double values_of_call(Optimizer *optimizer, const Estimate *input, const Expr *call) {
    if (call->type->id == TYPE_BOOLEAN) return 2;
    if (expr_calls(call, "month")) return 12;
    bool by_last = expr_calls(call, "year") || expr_calls(call, "%") || expr_calls(call, "pmod");
    if (!by_last) return INFINITY;
    const Expr *last = call->args.items[call->args.count - 1];
    if (last->args.count) return INFINITY;
    ColumnEstimate known = estimate_expr(optimizer, input, last);
    if (!known.has_range) return INFINITY;
    if (last->type->id == TYPE_DATE) return (known.max - known.min) / DAYS_PER_YEAR + 1;
    return type_is_integral(call->type) ? fmax(fabs(known.max), 1) : INFINITY;
}

static ColumnEstimate estimate_computed(Optimizer *optimizer, const Estimate *input, const Expr *expr) {
    ColumnEstimate result = {.domain = 1, .most_rows = input->rows, .origin_rows = input->rows};
    bool chooses = expr->kind == EXPR_CASE || expr->kind == EXPR_COALESCE;
    for (uint32_t i = 0; i < expr->args.count; i++) {
        if (expr->kind == EXPR_CASE && i % 2 == 0 && i + 1 < expr->args.count) continue;
        ColumnEstimate arg = estimate_expr(optimizer, input, expr->args.items[i]);
        result.domain = chooses ? result.domain + arg.domain : result.domain * arg.domain;
        result.origin_rows = fmax(result.origin_rows, arg.origin_rows);
        if (!arg.origin) continue;
        result.origin = arg.origin;
        result.keyed = arg.keyed;
        result.keyed_rows = arg.keyed_rows;
    }
    if (expr->function && (expr->function->flags & FUNC_NONDETERMINISTIC)) result.domain = input->rows;
    result.domain = fmax(1, fmin(fmin(result.domain, result.origin_rows), values_of_call(optimizer, input, expr)));
    return result;
}

ColumnEstimate estimate_expr(Optimizer *optimizer, const Estimate *input, const Expr *expr) {
    error_check_stack();
    if (expr->kind == EXPR_LITERAL) return estimate_literal(expr);
    if (expr->kind == EXPR_COLUMN) {
        const ColumnEstimate *column = find_column(input, expr->column);
        return column ? with_statistics(optimizer, *column) : unknown_column(NULL, input->rows);
    }
    if (expr->kind != EXPR_CAST) return estimate_computed(optimizer, input, expr);
    ColumnEstimate result = estimate_expr(optimizer, input, expr->args.items[0]);
    result.id = 0;
    result.has_range &= type_is_numeric(expr->type) && type_is_numeric(expr->args.items[0]->type);
    return result;
}

/* Keys from one origin make no more groups than it has rows. */
double estimate_groups(Optimizer *optimizer, const Estimate *input, ExprList keys) {
    struct Origin {
        const void *origin;
        double groups;
    } *origins = arena_array(optimizer->arena, struct Origin, keys.count);
    uint32_t count = 0;
    double groups = 1;
    for (uint32_t i = 0; i < keys.count && groups < 4 * input->rows; i++) {
        const Expr *expr = keys.items[i];
        const ColumnEstimate *plain = expr->kind == EXPR_COLUMN ? find_column(input, expr->column) : NULL;
        ColumnEstimate key = plain ? *plain : estimate_expr(optimizer, input, expr);
        uint32_t place = 0;
        while (place < count && (!key.origin || origins[place].origin != key.origin)) place++;
        if (place == count) origins[count++] = (struct Origin){key.origin, 1};
        double before = origins[place].groups;
        if (before >= key.most_rows / 2) continue;
        key = with_statistics(optimizer, key);
        origins[place].groups = fmin(before * key.domain, key.most_rows);
        groups *= origins[place].groups / before;
    }
    return fmax(1, fmin(groups, input->rows));
}

static void add_column(Optimizer *optimizer, Estimate *estimate, Column column, ColumnEstimate values) {
    values.id = column.id;
    values.most_rows = fmin(values.most_rows, estimate->rows);
    list_push(optimizer->arena, &estimate->columns, values);
}

/* Adds the node's output columns, as the input has them. */
static void pass_columns(Optimizer *optimizer, Estimate *estimate, const Plan *plan, const Estimate *input) {
    list_each (column, plan->output) {
        const ColumnEstimate *known = input ? find_column(input, column->id) : NULL;
        add_column(optimizer, estimate, *column, known ? *known : unknown_column(plan, estimate->rows));
    }
}

static Estimate estimate_scan(Optimizer *optimizer, const Plan *plan) {
    Estimate estimate = {table_row_count(optimizer->query, plan->table)};
    for (uint32_t i = 0; i < plan->read.count; i++) {
        ColumnEstimate column = unknown_column(plan, estimate.rows);
        column.filterable = true;
        column.table = plan->table;
        column.field = plan->fields.items[i];
        add_column(optimizer, &estimate, plan->read.items[i], column);
    }
    double all_rows = estimate.rows, output_bytes = cost_row_bytes(plan->output);
    selectivity_apply(optimizer, &estimate, plan->condition, plan);
    estimate.work = DECODE_WORK_PER_BYTE * (all_rows * cost_row_bytes(plan->read) + estimate.rows * output_bytes);
    return estimate;
}

static Estimate estimate_range(Optimizer *optimizer, const Plan *plan) {
    Estimate estimate = {fmax(0, ceil(((double)plan->end - (double)plan->start) / (double)plan->step))};
    ColumnEstimate id = unknown_column(plan, estimate.rows);
    id.has_range = true;
    id.min = (double)MIN(plan->start, plan->end);
    id.max = (double)MAX(plan->start, plan->end) - 1;
    list_each (column, plan->output) add_column(optimizer, &estimate, *column, id);
    return estimate;
}

static ColumnEstimate estimate_output(Optimizer *optimizer, const Estimate *input, const Expr *expr) {
    const ColumnEstimate *plain = expr->kind == EXPR_COLUMN ? find_column(input, expr->column) : NULL;
    return plain ? *plain : estimate_expr(optimizer, input, expr);
}

/* The sum of a group is taken as normal, with a Poisson count of evenly spread values. That tells how rarely a HAVING
 * far above the mean holds. */
static void estimate_total(Optimizer *optimizer, const Estimate *input, const Expr *call, double group_rows,
                           ColumnEstimate *total) {
    ColumnEstimate term = {.has_range = expr_calls(call, "count"), .min = 1, .max = 1};
    if (expr_calls(call, "sum") && call->args.items[0]->kind == EXPR_COLUMN) {
        const ColumnEstimate *column = find_column(input, call->args.items[0]->column);
        if (column && type_is_numeric(call->type)) term = with_statistics(optimizer, *column);
    }
    if (!term.has_range || call->filter || call->distinct) return;
    double mean = (term.min + term.max) / 2, width = term.max - term.min;
    total->mean = group_rows * mean;
    total->deviation = sqrt(group_rows * (mean * mean + width * width / 12));
    if (expr_calls(call, "count")) total->domain = fmin(total->domain, 1 + 4 * total->deviation);
}

static Estimate estimate_aggregate(Optimizer *optimizer, const Plan *plan, const Estimate *input, bool with_totals) {
    Estimate estimate = {estimate_groups(optimizer, input, plan->keys)};
    estimate.work =
        input->work + cost_of_aggregate(input->rows, estimate.rows, (ColumnList){plan->output.items, plan->keys.count},
                                        plan->exprs.count);
    for (uint32_t i = 0; i < plan->output.count; i++) {
        ColumnEstimate column = unknown_column(plan, estimate.rows);
        if (i < plan->keys.count)
            column = estimate_output(optimizer, input, plan->keys.items[i]);
        else if (with_totals)
            estimate_total(optimizer, input, plan->exprs.items[i - plan->keys.count], input->rows / estimate.rows,
                           &column);
        column.keyed = plan;
        column.keyed_rows = estimate.rows;
        add_column(optimizer, &estimate, plan->output.items[i], column);
    }
    return estimate;
}

static Estimate estimate_filter(Optimizer *optimizer, const Plan *plan) {
    const Plan *below = plan_input(plan, 0);
    Estimate input = below->kind == PLAN_AGGREGATE
                         ? estimate_aggregate(optimizer, below, estimate_plan(optimizer, plan_input(below, 0)), true)
                         : *estimate_plan(optimizer, below);
    Estimate estimate = {input.rows, input.work};
    list_extend(optimizer->arena, &estimate.columns, input.columns);
    selectivity_apply(optimizer, &estimate, plan->condition, NULL);
    return estimate;
}

Estimate estimate_product(Optimizer *optimizer, const Estimate *const *inputs, uint32_t count) {
    Estimate product = {1};
    for (uint32_t i = 0; i < count; i++) {
        product.rows = fmin(product.rows * inputs[i]->rows, MOST_ROWS);
        product.work += inputs[i]->work;
        list_extend(optimizer->arena, &product.columns, inputs[i]->columns);
    }
    return product;
}

double estimate_join_rows(JoinType type, double left_rows, double right_rows, Matching matching) {
    /* An anti join is written because some rows are expected to lack a match. */
    const double least_unmatched = 0.1;
    double pairs = fmin(left_rows * right_rows * matching.pair_share, MOST_ROWS);
    switch (type) {
    case JOIN_INNER: return pairs;
    case JOIN_LEFT: return fmax(pairs, left_rows);
    case JOIN_RIGHT: return fmax(pairs, right_rows);
    case JOIN_FULL: return fmax(pairs, fmax(left_rows, right_rows));
    case JOIN_SEMI: return left_rows * matching.match_share;
    case JOIN_ANTI: return left_rows * fmax(1 - matching.match_share, least_unmatched);
    default: return left_rows;
    }
}

/* After an inner or semi join, both keys have only the values that they share. */
static void narrow_keys(Optimizer *optimizer, Estimate *both, const Plan *join) {
    ExprList conjuncts = expr_conjuncts(optimizer->arena, join->condition);
    list_each (conjunct, conjuncts) {
        const Expr *sides[2];
        if (!expr_is_join_key(*conjunct, plan_input(join, 0)->output, plan_input(join, 1)->output, sides)) continue;
        ColumnEstimate keys[2] = {estimate_expr(optimizer, both, sides[0]), estimate_expr(optimizer, both, sides[1])};
        double shared = fmin(estimate_distinct(&keys[0]), estimate_distinct(&keys[1]));
        list_each (column, both->columns) {
            /* The rows of a table whose keys find no match are gone, and their other values with them. */
            for (int side = 0; side < 2; side++)
                if (column->origin && column->origin == keys[side].origin)
                    column->most_rows = fmin(column->most_rows,
                                             shared * fmax(1, keys[side].most_rows / estimate_distinct(&keys[side])));
            if (column->id != keys[0].id && column->id != keys[1].id) continue;
            *column = keys[column->id == keys[1].id];
            column->domain = fmin(keys[0].domain, keys[1].domain);
            column->most_rows = fmin(keys[0].most_rows, keys[1].most_rows);
        }
    }
}

static Estimate estimate_join(Optimizer *optimizer, const Plan *plan) {
    const Estimate *sides[2] = {estimate_plan(optimizer, plan_input(plan, 0)),
                                estimate_plan(optimizer, plan_input(plan, 1))};
    Matching matching = selectivity_of_join(optimizer, sides[0], sides[1], plan->condition);
    Estimate both = estimate_product(optimizer, sides, 2);
    Estimate estimate = {estimate_join_rows(plan->join_type, sides[0]->rows, sides[1]->rows, matching)};
    int build = sides[1]->rows <= sides[0]->rows;
    estimate.work = both.work + cost_of_join(sides[build]->rows, cost_row_bytes(plan_input(plan, build)->output),
                                             sides[!build]->rows, estimate.rows, matching.has_keys);
    if (plan->join_type == JOIN_INNER || plan->join_type == JOIN_SEMI) narrow_keys(optimizer, &both, plan);
    pass_columns(optimizer, &estimate, plan, &both);
    return estimate;
}

/* Branches are taken to draw on the same values, but for those that have only one, such as a label. */
static void merge_branch(ColumnEstimate *column, ColumnEstimate branch) {
    if (branch.table && !column->table)
        column->domain = fmax(column->domain, 2);
    else if (!column->table)
        column->domain = branch.domain == 1 ? column->domain + 1 : fmax(column->domain, branch.domain);
    column->has_range &= branch.has_range;
    column->min = fmin(column->min, branch.min);
    column->max = fmax(column->max, branch.max);
    column->deviation = 0;
    column->most_rows += branch.most_rows;
    column->origin_rows += branch.origin_rows;
}

static Estimate estimate_union(Optimizer *optimizer, const Plan *plan) {
    Estimate estimate = {0};
    list_each (input, plan->inputs) {
        const Estimate *branch = estimate_plan(optimizer, *input);
        estimate.rows += branch->rows;
        estimate.work += branch->work;
        for (uint32_t i = 0; i < plan->output.count; i++) {
            ColumnEstimate column = *find_column(branch, (*input)->output.items[i].id);
            if (input == plan->inputs.items)
                add_column(optimizer, &estimate, plan->output.items[i], column);
            else
                merge_branch(&estimate.columns.items[i], column);
        }
    }
    return estimate;
}

static Estimate estimate_projections(Optimizer *optimizer, const Plan *plan, const Estimate *input) {
    uint32_t width = plan->output.count;
    Estimate estimate = {input->rows * (width ? DIVIDE_UP(plan->exprs.count, width) : 1), input->work};
    for (uint32_t i = 0; i < plan->exprs.count; i++) {
        const Expr *expr = plan->exprs.items[i];
        /* The values of a computed measure never matter, and asking could cost a sample. */
        bool measure = expr->kind == EXPR_CALL && (expr->type->id == TYPE_DECIMAL || type_is_floating(expr->type));
        ColumnEstimate column = measure ? unknown_column(plan, input->rows) : estimate_output(optimizer, input, expr);
        if (i < width)
            add_column(optimizer, &estimate, plan->output.items[i], column);
        else
            merge_branch(&estimate.columns.items[i % width], column);
    }
    return estimate;
}

static Estimate estimate_passing(Optimizer *optimizer, const Plan *plan, const Estimate *input) {
    Estimate estimate = {input->rows, input->work};
    if (plan->kind == PLAN_GENERATE) estimate.rows *= ELEMENTS_PER_ROW;
    if (plan->kind == PLAN_SORT || plan->kind == PLAN_WINDOW) estimate.work += SORT_WORK * input->rows;
    if (plan->kind == PLAN_LIMIT) estimate.rows = fmax(0, estimate.rows - (double)plan->offset);
    if (plan->kind == PLAN_LIMIT && plan->limit != NO_LIMIT) estimate.rows = fmin(estimate.rows, (double)plan->limit);
    pass_columns(optimizer, &estimate, plan, input);
    list_each (column, estimate.columns) {
        column->filterable &= plan->kind != PLAN_LIMIT && plan->kind != PLAN_SHARED && plan->kind != PLAN_WINDOW;
        /* Uses of a shared plan have the same values, not independent samples of them. */
        if (plan->kind == PLAN_SHARED) column->domain = estimate_distinct(column);
    }
    return estimate;
}

static Estimate estimate_node(Optimizer *optimizer, const Plan *plan) {
    switch (plan->kind) {
    case PLAN_SCAN: return estimate_scan(optimizer, plan);
    case PLAN_RANGE: return estimate_range(optimizer, plan);
    case PLAN_FILTER: return estimate_filter(optimizer, plan);
    case PLAN_JOIN: return estimate_join(optimizer, plan);
    case PLAN_UNION: return estimate_union(optimizer, plan);
    case PLAN_AGGREGATE:
        return estimate_aggregate(optimizer, plan, estimate_plan(optimizer, plan_input(plan, 0)), false);
    case PLAN_PROJECT:
    case PLAN_EXPAND: return estimate_projections(optimizer, plan, estimate_plan(optimizer, plan_input(plan, 0)));
    case PLAN_VALUES:
    case PLAN_RECURSION:
    case PLAN_STAGE: {
        Estimate estimate = {plan->kind == PLAN_VALUES ? plan->rows->row_count : plan->estimated_rows};
        pass_columns(optimizer, &estimate, plan, NULL);
        return estimate;
    }
    default: return estimate_passing(optimizer, plan, estimate_plan(optimizer, plan_input(plan, 0)));
    }
}

const Estimate *estimate_plan(Optimizer *optimizer, const Plan *plan) {
    const Estimate *known = cache_slot(cache_with_room(optimizer), plan)->estimate;
    if (known) return known;
    error_check_stack();
    Estimate *estimate = arena_new(optimizer->arena, Estimate);
    *estimate = estimate_node(optimizer, plan);
    EstimateCache *cache = cache_with_room(optimizer);
    *cache_slot(cache, plan) = (struct CacheSlot){plan, estimate};
    cache->count++;
    return estimate;
}

const Plan *annotate_rows(Optimizer *optimizer, const Plan *plan) {
    error_check_stack();
    Plan *copy = plan_clone(optimizer->arena, plan);
    const Estimate *estimate = estimate_plan(optimizer, plan);
    copy->estimated_rows = ceil(estimate->rows);
    copy->estimated_work = estimate->work;
    list_each (input, copy->inputs) *input = annotate_rows(optimizer, *input);
    return copy;
}
