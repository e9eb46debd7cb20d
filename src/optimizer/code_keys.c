/* Group keys that are strings of a small table are replaced by a number before that table is joined (func/key_book.h):
 *     sum(v) BY d.name, d.city FROM f JOIN d   =>   decode(sum(v) BY code FROM f JOIN (code(name, city) FROM d))
 * So the strings are hashed once for each row of the table, and the joins and the aggregate carry only integers.
 * The keys of grouping sets are NULL at different times, so each has a code of its own. */
#include "base/memory.h"
#include "func/aggregate.h"
#include "func/key_book.h"
#include "optimizer/estimate.h"
#include "optimizer/passes.h"

/* Coding a table's row costs about what grouping by its strings does. */
#define LEAST_USES_PER_ROW 1.3
/* A book cannot spill, so it must fit in this share of the memory even if every row of its table is distinct. */
#define MEMORY_SHARE 6.0
#define BYTES_PER_KEY 96.0
#define MANY_ROWS 1e5
#define FEW_VALUES 1e3

/* The input of a join from which all of an expression's columns come unchanged and never padded; NULL if none. */
static const Plan *relation_of(const Plan *plan, const Expr *expr) {
    const Plan *relation = NULL;
    while (plan->kind == PLAN_JOIN || plan->kind == PLAN_FILTER || plan->kind == PLAN_PROJECT) {
        uint32_t side = plan->kind == PLAN_JOIN && !expr_reads_only(expr, plan_input(plan, 0)->output);
        if (!expr_reads_only(expr, plan_input(plan, side)->output)) return NULL;
        if (plan->kind == PLAN_JOIN) {
            if (plan->join_type == JOIN_FULL || plan->join_type == (side ? JOIN_LEFT : JOIN_RIGHT)) return NULL;
            relation = plan_input(plan, side);
        }
        plan = plan_input(plan, side);
    }
    return plan->kind == PLAN_SCAN || plan->kind == PLAN_VALUES ? relation : NULL;
}

static bool can_be_coded(const Expr *key) {
    return !type_is_nested(key->type) && !type_is_floating(key->type) && !expr_reads_nothing(key) &&
           expr_is_movable(key) && !expr_can_raise(key);
}

static bool book_fits(const Estimate *relation, uint32_t key_count) {
    double most_rows = 0;
    list_each (column, relation->columns) most_rows = MAX(most_rows, column->origin_rows);
    return most_rows * key_count * BYTES_PER_KEY < (double)memory_limit() / MEMORY_SHARE && most_rows < INT32_MAX;
}

static bool coding_pays(Optimizer *optimizer, const Plan *input, const Plan *relation, ExprList keys) {
    bool has_strings = false;
    list_each (key, keys) has_strings |= type_storage((*key)->type) == STORAGE_STRING;
    if (!has_strings) return false;
    const Estimate *own = estimate_plan(optimizer, relation);
    return estimate_plan(optimizer, input)->rows >= LEAST_USES_PER_ROW * own->rows && book_fits(own, keys.count);
}

/* The plan with one more column, which is computed from the rows of the input of a join that has its arguments. */
static const Plan *add_below_joins(Optimizer *optimizer, const Plan *plan, const Expr *expr, Column column) {
    error_check_stack();
    if (!relation_of(plan, expr))
        return rewrite_extend(optimizer, plan, (ExprList){&expr, 1}, (ColumnList){&column, 1});
    Plan *copy = plan_clone(optimizer->arena, plan);
    uint32_t side = !expr_reads_only(expr, plan_input(plan, 0)->output);
    copy->inputs.items[side] = add_below_joins(optimizer, plan_input(plan, side), expr, column);
    list_push(optimizer->arena, &copy->output, column);
    if (plan->kind == PLAN_FILTER) copy->output = plan_input(copy, 0)->output;
    if (plan->kind != PLAN_PROJECT) return copy;
    copy->exprs = (ExprList){0};
    list_extend(optimizer->arena, &copy->exprs, plan->exprs);
    list_push(optimizer->arena, &copy->exprs, expr_column(optimizer->arena, column));
    return copy;
}

/* The aggregate that takes the place of the old one. */
typedef struct Coded {
    Optimizer *optimizer;
    const Plan *input;
    ExprList keys, decoded;
    ColumnList key_columns, decoded_columns;
} Coded;

/* For plans. */
static const char *code_name(Arena *arena, ExprList keys) {
    const Expr *first = keys.items[0];
    return arena_printf(arena, "key_code(%s%s)", first->kind == EXPR_COLUMN ? first->name : "...",
                        keys.count > 1 ? ", ..." : "");
}

static KeyBook *add_book(Coded *coded, const Plan *relation, ExprList keys, Column *code) {
    Optimizer *optimizer = coded->optimizer;
    KeyBook *book = key_book_create(optimizer->query, keys, estimate_plan(optimizer, relation)->rows, false);
    *code = rewrite_column_for(optimizer, key_book_code(book), code_name(optimizer->query->arena, keys));
    coded->input = add_below_joins(optimizer, coded->input, key_book_code(book), *code);
    return book;
}

static void add_key(Coded *coded, const Expr *key, Column column) {
    list_push(coded->optimizer->arena, &coded->keys, key);
    list_push(coded->optimizer->arena, &coded->key_columns, column);
}

static void add_decoded(Coded *coded, const KeyBook *book, uint32_t key, Column code, Column column) {
    Arena *arena = coded->optimizer->arena;
    list_push(arena, &coded->decoded, key_book_key(book, key, expr_column(arena, code)));
    list_push(arena, &coded->decoded_columns, column);
}

/* The places of the keys that come from the same relation as key `first`, the one with the most values first. */
static IndexList keys_of_relation(Optimizer *optimizer, ExprList keys, const Plan **relations, uint32_t first) {
    IndexList places = {0};
    const Estimate *rows = estimate_plan(optimizer, relations[first]);
    double most_values = 0;
    for (uint32_t i = first; i < keys.count; i++) {
        if (relations[i] != relations[first]) continue;
        list_push(optimizer->arena, &places, i);
        if (!key_book_is_sharded(optimizer->query, rows->rows) || most_values > rows->rows / 2) continue;
        double values = estimate_expr(optimizer, rows, keys.items[i]).domain;
        if (values <= most_values) continue;
        most_values = values;
        places.items[places.count - 1] = places.items[0];
        places.items[0] = i;
    }
    return places;
}

/* Whether about as many rows as it takes will pass through an exchange, or be held until the end. */
static bool holds_many_rows(Optimizer *optimizer, const Plan *aggregate) {
    ExprList keys = {0};
    list_extend(optimizer->arena, &keys, aggregate->keys);
    const Estimate *input = estimate_plan(optimizer, plan_input(aggregate, 0));
    if (input->rows < MANY_ROWS) return false;
    list_each (call, aggregate->exprs) {
        if (percentile_goes_by_rank(*call)) return true;
        if ((*call)->distinct) list_extend(optimizer->arena, &keys, (*call)->args);
    }
    return keys.count > 1 && estimate_groups(optimizer, input, keys) >= MANY_ROWS;
}

/* Adds a key that no small table gives. It is coded where it is, if a file's statistics show it has few values. */
static void add_other_key(Coded *coded, const Plan *aggregate, uint32_t place) {
    Optimizer *optimizer = coded->optimizer;
    const Expr *key = aggregate->keys.items[place];
    const Plan *input = plan_input(aggregate, 0);
    bool is_text = key->kind == EXPR_COLUMN && type_storage(key->type) == STORAGE_STRING && input->kind == PLAN_SCAN;
    if (!is_text || !holds_many_rows(optimizer, aggregate) || !book_fits(estimate_plan(optimizer, input), 1) ||
        estimate_expr(optimizer, estimate_plan(optimizer, input), key).domain > FEW_VALUES) {
        add_key(coded, key, aggregate->output.items[place]);
        return;
    }
    const KeyBook *book = key_book_create(optimizer->query, EXPRS(optimizer->arena, key), FEW_VALUES, true);
    Column code = rewrite_column_for(optimizer, key_book_code(book), "key_code");
    coded->input = add_below_joins(optimizer, coded->input, key_book_code(book), code);
    add_key(coded, expr_column(optimizer->arena, code), code);
    add_decoded(coded, book, 0, code, aggregate->output.items[place]);
}

static void code_plain_keys(Coded *coded, const Plan *aggregate) {
    Optimizer *optimizer = coded->optimizer;
    const Plan *input = coded->input, **relations = arena_array(optimizer->arena, const Plan *, aggregate->keys.count);
    bool *is_coded = arena_zeros(optimizer->arena, bool, aggregate->keys.count);
    for (uint32_t i = 0; i < aggregate->keys.count; i++)
        relations[i] = can_be_coded(aggregate->keys.items[i]) ? relation_of(input, aggregate->keys.items[i]) : NULL;
    for (uint32_t i = 0; i < aggregate->keys.count; i++) {
        if (is_coded[i]) continue;
        IndexList places = relations[i] ? keys_of_relation(optimizer, aggregate->keys, relations, i) : (IndexList){0};
        ExprList keys = {0};
        list_each (place, places) list_push(optimizer->arena, &keys, aggregate->keys.items[*place]);
        if (!coding_pays(optimizer, input, relations[i], keys)) {
            list_each (place, places) relations[*place] = NULL;
            add_other_key(coded, aggregate, i);
            continue;
        }
        Column code;
        const KeyBook *book = add_book(coded, relations[i], keys, &code);
        add_key(coded, expr_column(optimizer->arena, code), code);
        for (uint32_t key = 0; key < places.count; key++) {
            add_decoded(coded, book, key, code, aggregate->output.items[places.items[key]]);
            is_coded[places.items[key]] = true;
        }
    }
}

/* The one expression that a column of an expand is wherever it is not NULL; NULL if there is none. */
static const Expr *expanded_source(const Plan *expand, const Expr *key) {
    if (key->kind != EXPR_COLUMN) return NULL;
    const Expr *source = NULL;
    for (uint32_t i = columns_find(expand->output, key->column); i < expand->exprs.count; i += expand->output.count) {
        if (expr_is_null_literal(expand->exprs.items[i])) continue;
        if (source && !expr_equal(source, expand->exprs.items[i])) return NULL;
        source = expand->exprs.items[i];
    }
    return source;
}

/* The expand with one more column, which is the code wherever the key is not NULL. */
static Plan *expand_with_code(Optimizer *optimizer, const Plan *expand, const Expr *key, Column code) {
    Arena *arena = optimizer->arena;
    Plan *copy = plan_clone(arena, expand);
    copy->exprs = (ExprList){0};
    list_push(arena, &copy->output, column_new(optimizer->query, code.name, code.type, true));
    uint32_t width = expand->output.count, place = columns_find(expand->output, key->column);
    for (const Expr **set = expand->exprs.items; set < expand->exprs.items + expand->exprs.count; set += width) {
        list_extend(arena, &copy->exprs, ((ExprList){set, width}));
        list_push(arena, &copy->exprs,
                  expr_is_null_literal(set[place]) ? expr_null(arena, code.type) : expr_column(arena, code));
    }
    return copy;
}

/* A coded NULL and a key that its set leaves out get different codes, so something else must tell those sets apart. */
static bool numbers_sets(const Plan *aggregate, const Plan *expand) {
    list_each (key, aggregate->keys)
        if ((*key)->kind == EXPR_COLUMN && expand_tells_sets_apart(expand, (*key)->column)) return true;
    return false;
}

static void code_expanded_keys(Coded *coded, const Plan *aggregate) {
    Optimizer *optimizer = coded->optimizer;
    const Plan *expand = coded->input, *input = coded->input = plan_input(expand, 0);
    for (uint32_t i = 0; i < aggregate->keys.count; i++) {
        const Expr *key = aggregate->keys.items[i], *source = expanded_source(expand, key);
        const Plan *relation = source && can_be_coded(source) ? relation_of(input, source) : NULL;
        if (!relation || !coding_pays(optimizer, input, relation, (ExprList){&source, 1})) {
            add_key(coded, key, aggregate->output.items[i]);
            continue;
        }
        Column code;
        const KeyBook *book = add_book(coded, relation, EXPRS(optimizer->arena, source), &code);
        expand = expand_with_code(optimizer, expand, key, code);
        add_key(coded, expr_column(optimizer->arena, plan_last_column(expand)), plan_last_column(expand));
        add_decoded(coded, book, 0, plan_last_column(expand), aggregate->output.items[i]);
    }
    coded->input = rewrite_with_input(optimizer, expand, coded->input);
}

const Plan *code_group_keys(Optimizer *optimizer, const Plan *plan) {
    const Settings *settings = optimizer->query->settings;
    if (settings->cluster || settings->test_cluster) return plan;
    plan = rewrite_inputs(optimizer, plan, code_group_keys);
    if (plan->kind != PLAN_AGGREGATE) return plan;
    Coded coded = {optimizer, plan_input(plan, 0)};
    if (coded.input->kind != PLAN_EXPAND)
        code_plain_keys(&coded, plan);
    else if (numbers_sets(plan, coded.input))
        code_expanded_keys(&coded, plan);
    if (!coded.decoded.count) return plan;
    Arena *arena = optimizer->arena;
    ColumnList output = coded.key_columns;
    for (uint32_t i = plan->keys.count; i < plan->output.count; i++) list_push(arena, &output, plan->output.items[i]);
    /* A key may have had the id of the table's column. That now goes to the decoded key, so all below get new ones. */
    const Plan *groups =
        plan_renumber(optimizer->query, plan_aggregate(arena, coded.input, coded.keys, plan->exprs, output));
    ExprList renumbered = rewrite_column_exprs(optimizer, groups->output), exprs = {0};
    list_each (column, plan->output) {
        int place = columns_find(coded.decoded_columns, column->id);
        const Expr *expr = place >= 0 ? coded.decoded.items[place] : expr_column(arena, *column);
        list_push(arena, &exprs, rewrite_substitute(optimizer, expr, output, renumbered));
    }
    return plan_project(arena, groups, exprs, plan->output);
}
