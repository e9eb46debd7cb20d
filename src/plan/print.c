#include "plan/print.h"

#include <inttypes.h>

#include "plan/function.h"
#include "vector/text.h"

void column_print(Buffer *out, Column column) {
    buffer_printf(out, "%s#%u%s", column.name ? column.name : "", column.id, column.type->id == TYPE_LONG ? "L" : "");
}

static void columns_print(Buffer *out, ColumnList columns, uint32_t first) {
    buffer_putc(out, '[');
    for (uint32_t i = first; i < columns.count; i++) {
        if (i > first) buffer_puts(out, ", ");
        column_print(out, columns.items[i]);
    }
    buffer_putc(out, ']');
}

static void print_joined(Buffer *out, ExprList exprs, uint32_t first, uint32_t end, const char *separator) {
    for (uint32_t i = first; i < end; i++) {
        if (i > first) buffer_puts(out, separator);
        expr_print(out, exprs.items[i]);
    }
}

void exprs_print(Buffer *out, ExprList exprs) {
    print_joined(out, exprs, 0, exprs.count, ", ");
}

static void print_between(Buffer *out, const char *before, ExprList exprs, const char *separator, const char *after) {
    buffer_puts(out, before);
    print_joined(out, exprs, 0, exprs.count, separator);
    buffer_puts(out, after);
}

static void print_literal(Buffer *out, const Expr *literal) {
    if (vector_is_null(literal->value, 0)) {
        buffer_puts(out, "null");
    } else if (literal->type->id == TYPE_BINARY) {
        const String *value = vector_string_at(literal->value, 0);
        buffer_puts(out, "0x");
        for (uint32_t i = 0; i < value->length; i++) buffer_printf(out, "%02X", (uint8_t)string_bytes(value)[i]);
    } else {
        vector_write_text(out, literal->value, 0, time_zone_find("UTC", 3));
    }
}

static void print_comparison(Buffer *out, const Expr *expr) {
    static const char *const symbols[] = {" = ", " = ", " < ", " <= ", " > ", " >= ", " <=> "};
    print_between(out, expr->op == CMP_NE ? "NOT (" : "(", expr->args, symbols[expr->op], ")");
}

static void print_case(Buffer *out, ExprList args) {
    buffer_puts(out, "CASE");
    for (uint32_t i = 0; i + 1 < args.count; i += 2) {
        buffer_puts(out, " WHEN ");
        print_joined(out, args, i, i + 2, " THEN ");
    }
    const Expr *otherwise = args.items[args.count - 1];
    if (otherwise->kind != EXPR_LITERAL || !vector_is_null(otherwise->value, 0)) {
        buffer_puts(out, " ELSE ");
        expr_print(out, otherwise);
    }
    buffer_puts(out, " END");
}

static void print_call(Buffer *out, const Expr *call) {
    const char *name = call->function->name;
    if (call->function->flags & FUNC_OPERATOR && call->args.count == 2) {
        print_between(out, "(", call->args, arena_printf(out->arena, " %s ", name), ")");
        return;
    }
    buffer_printf(out, "%s(%s", name, call->distinct ? "distinct " : "");
    if (call->kind == EXPR_AGGREGATE && !call->args.count && !strcmp(name, "count")) buffer_putc(out, '1');
    print_between(out, "", call->args, ", ", call->ignore_nulls ? ") ignore nulls" : ")");
    if (call->filter) print_between(out, " FILTER (WHERE ", EXPRS(out->arena, call->filter), "", ")");
}

/* A subquery is known by its first column, which no other plan makes. */
static void print_subquery_name(Buffer *out, const Expr *expr) {
    const char *kind = expr->kind == EXPR_EXISTS        ? "exists"
                       : expr->kind == EXPR_IN_SUBQUERY ? "list"
                                                        : "scalar-subquery";
    buffer_printf(out, "%s#%u", kind, expr->subquery->output.count ? expr->subquery->output.items[0].id : 0);
}

void expr_print(Buffer *out, const Expr *expr) {
    error_check_stack();
    ExprList args = expr->args;
    switch (expr->kind) {
    case EXPR_LITERAL: print_literal(out, expr); break;
    case EXPR_COLUMN: column_print(out, (Column){expr->column, expr->name, expr->type}); break;
    case EXPR_CAST:
        print_between(out, expr->mode == MODE_TRY ? "try_cast(" : "cast(", args, "", " as ");
        buffer_printf(out, "%s)", type_name(out->arena, expr->type));
        break;
    case EXPR_AND: print_between(out, "(", args, " AND ", ")"); break;
    case EXPR_OR: print_between(out, "(", args, " OR ", ")"); break;
    case EXPR_NOT: print_between(out, "NOT ", args, "", ""); break;
    case EXPR_COMPARE: print_comparison(out, expr); break;
    case EXPR_IS_NULL: print_between(out, "isnull(", args, "", ")"); break;
    case EXPR_IS_NOT_NULL: print_between(out, "isnotnull(", args, "", ")"); break;
    case EXPR_IN:
        expr_print(out, args.items[0]);
        buffer_puts(out, " IN (");
        print_joined(out, args, 1, args.count, ",");
        buffer_putc(out, ')');
        break;
    case EXPR_CASE: print_case(out, args); break;
    case EXPR_COALESCE: print_between(out, "coalesce(", args, ", ", ")"); break;
    case EXPR_CALL:
    case EXPR_AGGREGATE: print_call(out, expr); break;
    case EXPR_LAMBDA:
        buffer_puts(out, "lambdafunction(");
        expr_print(out, args.items[args.count - 1]);
        buffer_puts(out, ", ");
        print_joined(out, args, 0, args.count - 1, ", ");
        buffer_putc(out, ')');
        break;
    case EXPR_SCALAR_SUBQUERY:
    case EXPR_EXISTS: print_subquery_name(out, expr); break;
    case EXPR_IN_SUBQUERY:
        print_between(out, args.count > 1 ? "(" : "", args, ", ", args.count > 1 ? ") IN (" : " IN (");
        print_subquery_name(out, expr);
        buffer_putc(out, ')');
        break;
    }
}

void sort_keys_print(Buffer *out, SortKeyList keys) {
    list_each (key, keys) {
        if (key != keys.items) buffer_puts(out, ", ");
        expr_print(out, key->expr);
        buffer_printf(out, " %s NULLS %s", key->descending ? "DESC" : "ASC", key->nulls_first ? "FIRST" : "LAST");
    }
}

const char *join_type_name(JoinType type) {
    static const char *const names[] = {"Inner",    "LeftOuter", "RightOuter",   "FullOuter",
                                        "LeftSemi", "LeftAnti",  "ExistenceJoin"};
    return names[type];
}

/* indent holds what the ancestors put before each line of this tree's children. */
static void print_tree_lines(Buffer *out, const TextTree *tree, Buffer *indent) {
    error_check_stack();
    buffer_printf(out, "%s\n", tree->line);
    list_each (note, tree->notes)
        buffer_printf(out, "%s%s* %s\n", buffer_text(indent), tree->children.count ? ":  " : "   ", *note);
    for (uint32_t i = 0; i < tree->children.count; i++) {
        bool last = i + 1 == tree->children.count;
        buffer_printf(out, "%s%s", buffer_text(indent), last ? "+- " : ":- ");
        buffer_puts(indent, last ? "   " : ":  ");
        print_tree_lines(out, tree->children.items[i], indent);
        indent->length -= 3;
    }
}

TextTree *text_tree_new(Arena *arena, const char *line, TextTree *child) {
    TextTree *tree = arena_new(arena, TextTree);
    tree->line = line;
    if (child) list_push(arena, &tree->children, child);
    return tree;
}

void text_tree_print(Buffer *out, const TextTree *tree) {
    Buffer indent = {out->arena};
    print_tree_lines(out, tree, &indent);
}

/* [a#1, (b#2 + 1) AS c#3], where exprs make the last columns of the output. */
static void print_named(Buffer *out, ExprList exprs, ColumnList output) {
    buffer_putc(out, '[');
    for (uint32_t i = 0; i < exprs.count; i++) {
        const Expr *expr = exprs.items[i];
        Column column = output.items[output.count - exprs.count + i];
        if (i) buffer_puts(out, ", ");
        if (expr->kind != EXPR_COLUMN || expr->column != column.id) {
            expr_print(out, expr);
            buffer_puts(out, " AS ");
        }
        column_print(out, column);
    }
    buffer_putc(out, ']');
}

static void print_condition(Buffer *out, const Expr *condition) {
    if (!condition) return;
    buffer_puts(out, ", ");
    expr_print(out, condition);
}

static void print_hint(Buffer *out, const char *side, JoinHint hint) {
    static const char *const strategies[] = {"", "strategy=broadcast", "strategy=merge", "strategy=shuffle_hash",
                                             "strategy=shuffle_replicate_nl"};
    if (hint.strategy == JOIN_AUTO && !hint.skewed) return;
    const char *skew = !hint.skewed ? "" : hint.strategy == JOIN_AUTO ? "skewed" : ", skewed";
    buffer_printf(out, ", %sHint=(%s%s)", side, strategies[hint.strategy], skew);
}

static void print_join(Buffer *out, const Plan *join) {
    bool cross = join->join_type == JOIN_INNER && !join->condition;
    buffer_printf(out, "%sJoin %s", join->lateral ? "Lateral" : "", cross ? "Cross" : join_type_name(join->join_type));
    print_condition(out, join->condition);
    print_hint(out, "left", join->hints[0]);
    print_hint(out, "right", join->hints[1]);
}

static void print_aggregate(Buffer *out, const Plan *plan) {
    ExprList all = {0};
    list_extend(out->arena, &all, plan->keys);
    list_extend(out->arena, &all, plan->exprs);
    buffer_puts(out, "Aggregate ");
    if (plan->keys.count) print_between(out, "[", plan->keys, ", ", "], ");
    print_named(out, all, plan->output);
}

static void print_expand(Buffer *out, const Plan *plan) {
    buffer_puts(out, "Expand [");
    for (uint32_t first = 0; first < plan->exprs.count; first += plan->output.count) {
        buffer_puts(out, first ? ", [" : "[");
        print_joined(out, plan->exprs, first, first + plan->output.count, ", ");
        buffer_putc(out, ']');
    }
    buffer_puts(out, "], ");
    columns_print(out, plan->output, 0);
}

static void print_bound(Buffer *out, const Expr *bound) {
    if (bound)
        expr_print(out, bound);
    else
        buffer_puts(out, "unbounded");
}

static void print_window(Buffer *out, const Plan *plan) {
    buffer_puts(out, "Window ");
    print_named(out, plan->exprs, plan->output);
    print_between(out, ", [", plan->keys, ", ", "], [");
    sort_keys_print(out, plan->order);
    buffer_puts(out, "], [");
    list_each (frame, plan->frames) {
        buffer_printf(out, "%s%s(", frame == plan->frames.items ? "" : ", ",
                      frame->by_rows ? "RowFrame" : "RangeFrame");
        print_bound(out, frame->lower);
        buffer_puts(out, ", ");
        print_bound(out, frame->upper);
        buffer_putc(out, ')');
    }
    buffer_putc(out, ']');
    if (plan->limit) buffer_printf(out, ", ranks up to %" PRId64, plan->limit);
}

static void print_repartition(Buffer *out, const Plan *plan) {
    if (!plan->keys.count && !plan->order.count) {
        buffer_puts(out, plan->partition_count ? "Repartition" : "RebalancePartitions");
        if (plan->partition_count) buffer_printf(out, " %" PRId64, plan->partition_count);
        return;
    }
    print_between(out, "RepartitionByExpression [", plan->keys, ", ", "");
    sort_keys_print(out, plan->order);
    buffer_putc(out, ']');
    if (plan->partition_count) buffer_printf(out, ", %" PRId64, plan->partition_count);
}

static void print_limit(Buffer *out, const Plan *plan) {
    if (plan->limit != NO_LIMIT) buffer_printf(out, "GlobalLimit %" PRId64 "%s", plan->limit, plan->offset ? ", " : "");
    if (plan->offset || plan->limit == NO_LIMIT) buffer_printf(out, "Offset %" PRId64, plan->offset);
}

static void print_with_output(Buffer *out, const char *before, const Plan *plan) {
    buffer_puts(out, before);
    columns_print(out, plan->output, 0);
}

void plan_print_node(Buffer *out, const Plan *plan) {
    switch (plan->kind) {
    case PLAN_SCAN:
        print_with_output(out, arena_printf(out->arena, "Relation %s", plan->table->name), plan);
        buffer_printf(out, " %s", file_format_name(plan->table->format));
        print_condition(out, plan->condition);
        break;
    case PLAN_VALUES:
        if (plan->shared_id)
            print_with_output(out, arena_printf(out->arena, "UnionLoopRef %u, ", plan->shared_id), plan);
        else if (plan->rows->row_count == 1 && !plan->output.count)
            buffer_puts(out, "OneRowRelation");
        else
            print_with_output(out, plan->rows->row_count ? "LocalRelation " : "LocalRelation <empty>, ", plan);
        break;
    case PLAN_RANGE:
        buffer_printf(out, "Range (%" PRId64 ", %" PRId64 ", step=%" PRId64 ")", plan->start, plan->end, plan->step);
        break;
    case PLAN_STAGE: print_with_output(out, "LogicalQueryStage ", plan); break;
    case PLAN_RECURSION:
        print_with_output(
            out, arena_printf(out->arena, "%s %u, ", plan->next_level ? "UnionLoop" : "Subplan", plan->shared_id),
            plan);
        break;
    case PLAN_FILTER:
        buffer_puts(out, "Filter ");
        expr_print(out, plan->condition);
        break;
    case PLAN_PROJECT:
        buffer_puts(out, "Project ");
        print_named(out, plan->exprs, plan->output);
        break;
    case PLAN_JOIN: print_join(out, plan); break;
    case PLAN_AGGREGATE: print_aggregate(out, plan); break;
    case PLAN_EXPAND: print_expand(out, plan); break;
    case PLAN_WINDOW: print_window(out, plan); break;
    case PLAN_GENERATE:
        print_between(out, "Generate ", plan->exprs, "", plan->outer ? ", true, " : ", false, ");
        columns_print(out, plan->output, plan_input(plan, 0)->output.count);
        break;
    case PLAN_SORT:
        buffer_puts(out, "Sort [");
        sort_keys_print(out, plan->order);
        buffer_puts(out, plan->within_partitions ? "], false" : "], true");
        break;
    case PLAN_LIMIT: print_limit(out, plan); break;
    case PLAN_UNION: print_with_output(out, "Union ", plan); break;
    case PLAN_REPARTITION: print_repartition(out, plan); break;
    case PLAN_SHARED: buffer_printf(out, "CTERelationRef %u", plan->shared_id); break;
    case PLAN_ALIAS: buffer_printf(out, "SubqueryAlias %s", plan->name); break;
    case PLAN_INTERSECT: buffer_puts(out, plan->all ? "Intersect All true" : "Intersect false"); break;
    case PLAN_EXCEPT: buffer_puts(out, plan->all ? "Except All true" : "Except false"); break;
    }
}

typedef struct TreeBuilder {
    Arena *arena;
    TextTree *node;
    bool with_estimates;
} TreeBuilder;

static TextTree *plan_tree(Arena *arena, const Plan *plan, bool with_estimates);

static const Expr *add_subquery_tree(void *context, const Expr *expr) {
    TreeBuilder *builder = context;
    if (!expr->subquery) return expr;
    Buffer name = {builder->arena};
    print_subquery_name(&name, expr);
    TextTree *tree = arena_new(builder->arena, TextTree);
    tree->line = buffer_text(&name);
    list_push(builder->arena, &tree->children, plan_tree(builder->arena, expr->subquery, builder->with_estimates));
    list_push(builder->arena, &builder->node->children, tree);
    return expr;
}

static TextTree *plan_tree(Arena *arena, const Plan *plan, bool with_estimates) {
    error_check_stack();
    Buffer line = {arena};
    plan_print_node(&line, plan);
    if (with_estimates) buffer_printf(&line, ", Statistics(rowCount=%.0f)", plan->estimated_rows);
    TextTree *tree = arena_new(arena, TextTree);
    tree->line = buffer_text(&line);
    plan_transform_exprs(arena, plan, add_subquery_tree, &(TreeBuilder){arena, tree, with_estimates});
    if (plan->next_level) {
        list_push(arena, &tree->children, plan_tree(arena, plan->anchor, false));
        list_push(arena, &tree->children, plan_tree(arena, plan->next_level, false));
    }
    list_each (input, plan->inputs) list_push(arena, &tree->children, plan_tree(arena, *input, with_estimates));
    return tree;
}

void plan_print(Buffer *out, const Plan *plan, bool with_estimates) {
    text_tree_print(out, plan_tree(out->arena, plan, with_estimates));
}
