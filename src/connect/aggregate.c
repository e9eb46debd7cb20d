/* groupBy and its kin, and the statistics of a DataFrame. */
#include <stdlib.h>
#include <strings.h>

#include "connect/convert.h"
#include "exec/pages.h"

/* Spark's default for spark.sql.pivotMaxValues. */
enum { MAX_PIVOT_VALUES = 10000 };

/* The values that a pivot's key has, in order. */
static AstList find_pivot_values(Query *query, const Relation *pivot) {
    Arena *arena = query->arena;
    const Relation *values = distinct_in_order(arena, pivot->inputs.items[0], pivot->keys.items[0]);
    const RowSet *rows = stage_run_for_schema(query, limit_over(arena, values, MAX_PIVOT_VALUES + 1));
    if (rows->row_count > MAX_PIVOT_VALUES)
        error_raise("PIVOT_TOO_MANY_VALUES",
                    "The pivot column has more than %d distinct values. Name those that you want.", MAX_PIVOT_VALUES);
    AstList literals = {0};
    list_each (page, rows->pages) {
        const Batch *batch = page_store_read(rows->store, arena, *page);
        for (uint32_t row = 0; row < batch->row_count; row++)
            list_push(arena, &literals, ast_literal(arena, NOWHERE, expr_literal(arena, batch->columns[0], row)));
    }
    return literals;
}

static const Relation *pivot_on_all_values(Query *query, const Relation *relation, const RewriteInput *inputs) {
    Relation *pivot = arena_copy(query->arena, relation->context, sizeof *pivot);
    pivot->values = find_pivot_values(query, pivot);
    return pivot;
}

static Relation *start_pivot(Arena *arena, const Relation *input, AstList groups, const Ast *key, AstList aggregates) {
    Relation *pivot = relation_new(arena, REL_PIVOT, NOWHERE, input);
    pivot->has_group_by = true;
    pivot->group_by = groups;
    pivot->keys = ASTS(arena, key);
    pivot->exprs = aggregates;
    return pivot;
}

static AstList as_groups(Arena *arena, AstList keys) {
    AstList groups = {0};
    list_each (key, keys) list_push(arena, &groups, ast_new(arena, AST_GROUP, NOWHERE, ASTS(arena, *key)));
    return groups;
}

const Relation *convert_aggregate(const Converter *converter, const Pb__Rel__Aggregate *message) {
    Arena *arena = converter->arena;
    const Relation *input = convert_rel(converter, message->input);
    AstList items = convert_exprs(converter, message->keys, message->n_keys), keys = {0};
    AstList aggregates = convert_exprs(converter, message->aggregates, message->n_aggregates);
    if (message->kind == PB__REL__AGGREGATE__KIND__PIVOT) {
        if (!message->pivot || !aggregates.count) message_reject("A pivot needs a column and an aggregate.");
        Relation *pivot = start_pivot(arena, input, items, convert_expr(converter, message->pivot->column), aggregates);
        for (size_t i = 0; i < message->pivot->n_values; i++)
            list_push(arena, &pivot->values, convert_literal(converter, message->pivot->values[i]));
        return pivot->values.count ? pivot : rewrite_over(arena, NULL, "Pivot", pivot_on_all_values, pivot);
    }
    list_each (item, items) list_push(arena, &keys, (*item)->kind == AST_ALIAS ? (*item)->args.items[0] : *item);
    list_extend(arena, &items, aggregates);
    Relation *select = select_over(arena, input, items);
    select->has_group_by = true;
    select->group_by = keys;
    if (message->kind == PB__REL__AGGREGATE__KIND__GROUPING_SETS) {
        AstList sets = {0};
        for (size_t i = 0; i < message->n_sets; i++)
            list_push(arena, &sets,
                      ast_new(arena, AST_GROUP, NOWHERE,
                              convert_exprs(converter, message->sets[i]->items, message->sets[i]->n_items)));
        if (!sets.count) message_reject("There are no grouping sets.");
        select->keys = keys;
        select->group_by = ASTS(arena, ast_new(arena, AST_GROUPING_SETS, NOWHERE, sets));
    } else if (message->kind != PB__REL__AGGREGATE__KIND__GROUP_BY && keys.count) {
        AstKind kind = message->kind == PB__REL__AGGREGATE__KIND__CUBE ? AST_CUBE : AST_ROLLUP;
        select->group_by = ASTS(arena, ast_new(arena, kind, NOWHERE, as_groups(arena, keys)));
    }
    return select;
}

static const Ast *statistic_of(Arena *arena, const char *name, Column column) {
    static const char *const formulas[][2] = {{"count", "count(:a)"},
                                              {"min", "min(:a)"},
                                              {"max", "max(:a)"},
                                              {"mean", "avg(:b)"},
                                              {"stddev", "stddev(:b)"},
                                              {"count_distinct", "count(DISTINCT :a)"},
                                              {"approx_count_distinct", "approx_count_distinct(:a)"}};
    const Ast *value = ast_of_column(arena, column);
    const Ast *number = column.type->id == TYPE_STRING ? AST_SQL(arena, "try_cast(:a AS DOUBLE)", value) : value;
    for (size_t i = 0; i < ARRAY_COUNT(formulas); i++)
        if (strcasecmp(name, formulas[i][0]) == 0) return AST_SQL(arena, formulas[i][1], value, number);
    char *end = NULL;
    double percent = strtod(name, &end);
    if (end == name || strcmp(end, "%") != 0)
        error_raise("UNRECOGNIZED_STATISTIC", "'%s' is not a recognised statistic.", name);
    return AST_SQL(arena, "percentile_approx(:a, :b)", number, ast_of_double(arena, percent / 100));
}

/* One aggregate makes a struct per statistic, and those become the rows. */
static const Relation *summarize(Query *query, const Relation *relation, const RewriteInput *inputs) {
    Arena *arena = query->arena;
    ColumnList columns = columns_named(query, inputs[0].plan->output, relation->columns);
    NameList names = {0};
    list_push(arena, &names, "summary");
    AstList rows = {0};
    list_each (statistic, relation->parts) {
        AstList cells = ASTS(arena, ast_cast(arena, AST_SQL(arena, "nullif(:a, '')", ast_of_text(arena, *statistic)),
                                             type_of(TYPE_STRING)));
        list_each (column, columns) {
            if (!type_is_numeric(column->type) && column->type->id != TYPE_STRING) continue;
            list_push(arena, &cells, ast_cast(arena, statistic_of(arena, *statistic, *column), type_of(TYPE_STRING)));
            if (!rows.count) list_push(arena, &names, column->name);
        }
        for (uint32_t i = 0; i < cells.count; i++)
            cells.items[i] = ast_alias(arena, cells.items[i], arena_printf(arena, "c%u", i));
        list_push(arena, &rows, ast_new(arena, AST_ROW, NOWHERE, cells));
    }
    Relation *totals = select_over(arena, inputs[0].relation,
                                   ASTS(arena, ast_alias(arena, ast_call(arena, NOWHERE, "array", rows), "rows")));
    totals->has_group_by = true;
    Ast *spread = ast_alias(arena, ast_fill(arena, "inline(rows)", (AstList){0}), "");
    spread->parts = names;
    return select_over(arena, totals, ASTS(arena, spread));
}

static const Relation *convert_summary(const Converter *converter, const Pb__Rel__Names *message, bool describes) {
    static const char *const brief[] = {"count", "mean", "stddev", "min", "max"};
    static const char *const full[] = {"count", "mean", "stddev", "min", "25%", "50%", "75%", "max"};
    Relation *relation =
        rewrite_over(converter->arena, convert_rel(converter, message->input), "Summary", summarize, NULL);
    NameList given = message_names(message->names, message->n_names);
    relation->parts = describes     ? message_names((char **)brief, ARRAY_COUNT(brief))
                      : given.count ? given
                                    : message_names((char **)full, ARRAY_COUNT(full));
    if (describes) relation->columns = given;
    return relation;
}

/* A pivot's count for a pair that does not occur is NULL, and here must be 0. */
static const Relation *fill_counts(Query *query, const Relation *relation, const RewriteInput *inputs) {
    AstList items = {0};
    list_each (column, inputs[0].plan->output) {
        const Ast *cell = ast_of_column(query->arena, *column);
        list_push(query->arena, &items,
                  items.count ? ast_alias(query->arena, AST_SQL(query->arena, "coalesce(:a, 0L)", cell), column->name)
                              : cell);
    }
    return select_over(query->arena, inputs[0].relation, items);
}

static const Relation *convert_crosstab(const Converter *converter, const Pb__Rel__TwoColumns *message) {
    Arena *arena = converter->arena;
    const char *label = "coalesce(CAST(:a AS STRING), 'null')";
    const Ast *group = ast_alias(arena, AST_SQL(arena, label, convert_column_name(arena, message->first)),
                                 arena_printf(arena, "%s_%s", message->first, message->second));
    Relation *pivot = start_pivot(arena, convert_rel(converter, message->input), ASTS(arena, group),
                                  AST_SQL(arena, label, convert_column_name(arena, message->second)),
                                  ASTS(arena, ast_fill(arena, "count(1)", (AstList){0})));
    return rewrite_over(arena, rewrite_over(arena, NULL, "Pivot", pivot_on_all_values, pivot), "Crosstab", fill_counts,
                        NULL);
}

/* Spark takes NULL for 0 in both. */
static const Relation *convert_pairwise(const Converter *converter, const Pb__Rel__TwoColumns *message,
                                        const char *formula) {
    Arena *arena = converter->arena;
    const char *number = "coalesce(CAST(:a AS DOUBLE), 0D)";
    const Ast *first = AST_SQL(arena, number, convert_column_name(arena, message->first));
    const Ast *second = AST_SQL(arena, number, convert_column_name(arena, message->second));
    return select_over(arena, convert_rel(converter, message->input),
                       ASTS(arena, AST_SQL(arena, formula, first, second)));
}

static const Relation *convert_quantiles(const Converter *converter, const Pb__Rel__Quantiles *message) {
    Arena *arena = converter->arena;
    AstList probabilities = {0}, columns = {0};
    for (size_t i = 0; i < message->n_probabilities; i++)
        list_push(arena, &probabilities, ast_of_double(arena, message->probabilities[i]));
    int64_t accuracy = message->error > 1.0 / INT32_MAX ? (int64_t)(1 / message->error) + 1 : INT32_MAX;
    for (size_t i = 0; i < message->n_names; i++)
        list_push(arena, &columns,
                  AST_SQL(arena, "coalesce(percentile_approx(nanvl(CAST(:a AS DOUBLE), NULL), :b, :c), array())",
                          convert_column_name(arena, message->names[i]),
                          ast_call(arena, NOWHERE, "array", probabilities),
                          ast_of_integer(arena, TYPE_INT, MIN(accuracy, INT32_MAX))));
    return select_over(arena, convert_rel(converter, message->input),
                       ASTS(arena, ast_call(arena, NOWHERE, "array", columns)));
}

static const Relation *convert_sample_by(const Converter *converter, const Pb__Rel__SampleBy *message) {
    Arena *arena = converter->arena;
    const Ast *column = convert_expr(converter, message->column);
    AstList cases = {0};
    for (size_t i = 0; i < message->n_fractions; i++) {
        list_push(arena, &cases,
                  AST_SQL(arena, ":a <=> :b", column, convert_literal(converter, message->fractions[i]->stratum)));
        list_push(arena, &cases, ast_of_double(arena, message->fractions[i]->fraction));
    }
    const Ast *fraction = cases.count ? ast_new(arena, AST_CASE, NOWHERE, cases) : ast_of_double(arena, 0);
    Relation *filter = relation_new(arena, REL_FILTER, NOWHERE, convert_rel(converter, message->input));
    filter->condition = AST_SQL(arena, "rand(:a) < :b", ast_of_integer(arena, TYPE_LONG, message->seed), fraction);
    return filter;
}

const Relation *convert_statistic(const Converter *converter, const Pb__Rel *rel) {
    switch (rel->kind_case) {
    case PB__REL__KIND_SUMMARY: return convert_summary(converter, rel->summary, false);
    case PB__REL__KIND_DESCRIBE: return convert_summary(converter, rel->describe, true);
    case PB__REL__KIND_CROSSTAB: return convert_crosstab(converter, rel->crosstab);
    case PB__REL__KIND_COVARIANCE:
        return convert_pairwise(converter, rel->covariance, "coalesce(covar_samp(:a, :b), 0D)");
    case PB__REL__KIND_CORRELATION:
        return convert_pairwise(
            converter, rel->correlation,
            "coalesce(try_divide(regr_sxy(:b, :a), sqrt(regr_sxx(:b, :a) * regr_syy(:b, :a))), double('NaN'))");
    case PB__REL__KIND_QUANTILES: return convert_quantiles(converter, rel->quantiles);
    case PB__REL__KIND_SAMPLE_BY: return convert_sample_by(converter, rel->sample_by);
    case PB__REL__KIND_FREQUENT_ITEMS: return convert_frequent_items(converter, rel->frequent_items);
    case PB__REL__KIND_TRANSPOSE: return convert_transpose(converter, rel->transpose);
    default: message_refuse(rel, rel->kind_case);
    }
}
