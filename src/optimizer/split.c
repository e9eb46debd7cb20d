#include "optimizer/split.h"

#include "func/func.h"
#include "optimizer/simplify.h"

enum { SUM_DIGITS = 10 }; /* What a decimal sum adds to the precision. */

static bool is_early(const Split *split, const Expr *expr) {
    return expr_reads_only(expr, split->input->output) && !expr_can_raise(expr);
}

static const Expr *add_column(Split *split, ExprList *exprs, ColumnList *columns, const Expr *expr, bool padded) {
    uint32_t place = 0;
    while (place < exprs->count && !expr_equal(exprs->items[place], expr)) place++;
    if (place == exprs->count) {
        list_push(split->arena, exprs, expr);
        list_push(split->arena, columns,
                  expr->kind == EXPR_COLUMN
                      ? expr_as_column(expr)
                      : rewrite_column_for(split->optimizer, expr, expr->function ? expr->function->name : "key"));
    }
    Column column = columns->items[place];
    column.nullable |= padded;
    return expr_column(split->arena, column);
}

void split_keep_columns(Split *split, const Expr *expr) {
    ColumnList read = {0};
    if (expr) expr_collect_columns(split->arena, expr, &read);
    list_each (column, read) {
        int place = columns_find(split->input->output, column->id);
        if (place >= 0)
            add_column(split, &split->keys, &split->key_columns,
                       expr_column(split->arena, split->input->output.items[place]), false);
    }
}

static Expr *call_aggregate(Split *split, const char *name, const Expr *arg, const Expr *filter) {
    Expr *call = expr_clone(split->arena,
                            func_call(split->optimizer->query, name, arg ? EXPRS(split->arena, arg) : (ExprList){0}));
    call->filter = filter;
    return call;
}

static const Expr *add_partial(Split *split, const char *name, const Expr *arg, const Expr *filter) {
    return add_column(split, &split->partials, &split->partial_columns, call_aggregate(split, name, arg, filter),
                      split->padded);
}

static const Expr *add_final(Split *split, const Expr *call) {
    return add_column(split, &split->finals, &split->final_columns, call, false);
}

/* What one partial row adds in place of its rows' terms; NULL if that can't be said. A CASE that reads other inputs
 * picks the same branch for all of those rows, so it is left until after the joins. */
static const Expr *partial_term(Split *split, const char *name, const Expr *term, const Expr *filter) {
    error_check_stack();
    if (is_early(split, term)) {
        bool skips_padding =
            expr_is_null_literal(term) ||
            simplify_rejects_nulls(split->optimizer, expr_is_not_null(split->arena, term), split->input->output);
        return !split->padded || skips_padding ? add_partial(split, name, term, filter) : NULL;
    }
    if (term->kind != EXPR_CASE) return NULL;
    Expr *choice = expr_clone(split->arena, term);
    choice->nullable = true;
    for (uint32_t i = 0; i < term->args.count; i++) {
        if (i % 2 == 0 && i + 1 < term->args.count) {
            split_keep_columns(split, term->args.items[i]);
            continue;
        }
        const Expr *branch = partial_term(split, name, term->args.items[i], filter);
        if (!branch) return NULL;
        choice->args.items[i] = branch;
        choice->type = branch->type;
    }
    return choice;
}

/* `partial` below the joins and `final` above them. term is NULL for count(*). */
static const Expr *in_two_steps(Split *split, const char *partial, const char *final, const Expr *term,
                                const Expr *filter) {
    bool filters_early = filter && !split->padded && is_early(split, filter) && !(term && expr_can_raise(term));
    const Expr *early = filters_early ? filter : NULL, *late = filters_early ? NULL : filter;
    split_keep_columns(split, late);
    const Expr *value = term ? partial_term(split, partial, term, early) : add_partial(split, partial, NULL, early);
    if (!value) return NULL;
    if (!term && split->padded)
        value = rewrite_coalesce(split->optimizer, value, expr_integer(split->arena, value->type, 1));
    return add_final(split, call_aggregate(split, final, value, late));
}

static const Expr *split_count(Split *split, const Expr *term, const Expr *filter) {
    const Expr *total = in_two_steps(split, "count", "sum", term, filter);
    return total ? rewrite_coalesce(split->optimizer, total, expr_integer(split->arena, total->type, 0)) : NULL;
}

/* The term with a cast on each value that a CASE can give. */
static const Expr *cast_branches(Split *split, const Expr *term, const Type *type) {
    if (term->kind != EXPR_CASE) return func_cast(split->optimizer->query, term, type, MODE_ANSI);
    error_check_stack();
    Expr *choice = expr_clone(split->arena, term);
    choice->type = type;
    for (uint32_t i = 0; i < term->args.count; i++)
        if (i % 2 || i + 1 == term->args.count) choice->args.items[i] = cast_branches(split, term->args.items[i], type);
    return choice;
}

/* The exact sum, in a type in which no partial sum overflows. */
static const Expr *split_total(Split *split, const Expr *call) {
    enum { LONG_DIGITS = 19 };
    const Expr *term = call->args.items[0];
    if (!type_is_numeric(term->type) || term->type->precision + SUM_DIGITS > DECIMAL_MAX_PRECISION) return NULL;
    if (term->kind == EXPR_CAST && term->type->id == TYPE_LONG && type_is_integral(term->args.items[0]->type))
        term = term->args.items[0];
    if (term->type->id == TYPE_LONG) term = cast_branches(split, term, type_decimal(split->arena, LONG_DIGITS, 0));
    return in_two_steps(split, "sum", "sum", term, call->filter);
}

static const Expr *split_sum(Split *split, const Expr *call) {
    Optimizer *optimizer = split->optimizer;
    bool wraps = call->mode == MODE_LEGACY && call->type->id == TYPE_LONG;
    const Expr *total =
        wraps ? in_two_steps(split, "sum", "sum", call->args.items[0], call->filter) : split_total(split, call);
    if (!total || type_equal(total->type, call->type)) return total;
    const Expr *narrow = func_cast(optimizer->query, total, call->type, MODE_TRY);
    if (call->mode != MODE_ANSI) return narrow;
    const Expr *raise =
        rewrite_raise(optimizer, call->type, "ARITHMETIC_OVERFLOW",
                      arena_printf(split->arena, "The result of `sum` overflows %s. Use `try_sum` to get NULL instead.",
                                   type_sql(split->arena, call->type)));
    return rewrite_coalesce(
        optimizer, narrow,
        rewrite_if(optimizer, expr_is_null(split->arena, total), expr_null(split->arena, call->type), raise));
}

static const Expr *split_average(Split *split, const Expr *call) {
    Query *query = split->optimizer->query;
    const Expr *total = split_total(split, call), *term = call->args.items[0];
    const Expr *count = total ? split_count(split, term, call->filter) : NULL;
    if (!count) return NULL;
    const Type *wide = call->type;
    if (wide->id == TYPE_DECIMAL)
        wide = type_decimal(split->arena, term->type->precision + SUM_DIGITS, term->type->scale);
    return rewrite_average(split->optimizer, call, func_cast(query, total, wide, call->mode), count);
}

/* The aggregate's value over the final aggregate's columns; NULL if it cannot be split. */
static const Expr *split_call(Split *split, const Expr *call) {
    const Expr *term = call->args.count ? call->args.items[0] : NULL;
    bool is_extreme = expr_calls(call, "min") || expr_calls(call, "max");
    if (call->args.count > 1) return NULL;
    if (is_extreme && expr_reads_any(term, split->input->output))
        return in_two_steps(split, call->function->name, call->function->name, term, call->filter);
    if (is_extreme || call->distinct) { /* How often a row comes does not matter. */
        split_keep_columns(split, call);
        return add_final(split, call);
    }
    if (expr_calls(call, "count")) {
        bool counts_rows = !term || (term->kind == EXPR_LITERAL && !expr_is_null_literal(term));
        return split_count(split, counts_rows ? NULL : term, call->filter);
    }
    if (expr_calls(call, "sum")) return split_sum(split, call);
    return expr_calls(call, "avg") ? split_average(split, call) : NULL;
}

const Expr *split_add_key(Split *split, const Expr *key) {
    return add_column(split, &split->keys, &split->key_columns, key, false);
}

bool split_aggregate(Split *split, const Plan *aggregate) {
    split->final_keys = split->finals = split->results = (ExprList){0};
    split->final_columns = (ColumnList){0};
    list_each (key, aggregate->keys) {
        bool early = (*key)->args.count && !split->padded && is_early(split, *key);
        if (!early) split_keep_columns(split, *key);
        list_push(split->arena, &split->final_keys, early ? split_add_key(split, *key) : *key);
    }
    list_each (call, aggregate->exprs) {
        const Expr *result = split_call(split, *call);
        if (!result) return false;
        list_push(split->arena, &split->results, result);
    }
    return true;
}

bool split_keys_are_usable(const Split *split) {
    list_each (key, split->keys)
        if (type_is_floating((*key)->type) || type_is_nested((*key)->type)) return false;
    return split->keys.count > 0;
}

static const Plan *aggregate_of(Arena *arena, const Plan *input, ExprList keys, ColumnList key_columns, ExprList calls,
                                ColumnList call_columns) {
    ColumnList output = {0};
    list_extend(arena, &output, key_columns);
    list_extend(arena, &output, call_columns);
    return plan_aggregate(arena, input, keys, calls, output);
}

const Plan *split_partial_plan(const Split *split) {
    return aggregate_of(split->arena, split->input, split->keys, split->key_columns, split->partials,
                        split->partial_columns);
}

const Plan *split_final_plan(const Split *split, const Plan *aggregate, const Plan *input) {
    ColumnList output = aggregate->output;
    uint32_t key_count = aggregate->keys.count;
    const Plan *plan = aggregate_of(split->arena, input, split->final_keys, (ColumnList){output.items, key_count},
                                    split->finals, split->final_columns);
    return rewrite_extend(split->optimizer, plan, split->results,
                          (ColumnList){output.items + key_count, output.count - key_count});
}
