/* transpose and freqItems. */
#include "connect/convert.h"
#include "exec/pages.h"
#include "func/coercion.h"

/* Spark's default for spark.sql.transposeMaxValues. */
enum { MAX_TRANSPOSED_ROWS = 500 };

static const Relation *first_in_order(Arena *arena, const Relation *input, const char *key, int64_t limit) {
    Relation *sort = relation_new(arena, REL_SORT, NOWHERE, input);
    sort->exprs = ASTS(arena, ast_ascending(arena, ast_column(arena, NOWHERE, key)));
    return limit_over(arena, sort, limit);
}

static const Type *transposed_type(Query *query, ColumnList columns) {
    const Type *common = type_of(TYPE_NULL);
    list_each (column, columns) {
        common = func_common_type_strict(query, common, column->type);
        if (!common)
            error_raise("TRANSPOSE_NO_LEAST_COMMON_TYPE", "The column `%s` has no type in common with those before it.",
                        column->name);
    }
    return common;
}

/* The index, the index as text, and then the values; in the order of the index. */
static const RowSet *rows_to_transpose(Query *query, const Relation *input, const Ast *index, ColumnList values) {
    Arena *arena = query->arena;
    Relation *filter = relation_new(arena, REL_FILTER, NOWHERE, input);
    filter->condition = AST_SQL(arena, ":a IS NOT NULL", index);
    AstList items = ASTS(arena, ast_alias(arena, index, "index"),
                         ast_alias(arena, ast_cast(arena, index, type_of(TYPE_STRING)), "name"));
    const Type *type = transposed_type(query, values);
    list_each (column, values)
        list_push(arena, &items, ast_alias(arena, ast_cast(arena, ast_of_column(arena, *column), type), "value"));
    const RowSet *rows = stage_run_for_schema(
        query, first_in_order(arena, select_over(arena, filter, items), "index", MAX_TRANSPOSED_ROWS + 1));
    if (rows->row_count > MAX_TRANSPOSED_ROWS)
        error_raise("TRANSPOSE_EXCEED_ROW_LIMIT", "At most %d rows can be transposed.", MAX_TRANSPOSED_ROWS);
    return rows;
}

static const Relation *transpose(Query *query, const Relation *relation, const RewriteInput *inputs) {
    Arena *arena = query->arena;
    ColumnList columns = inputs[0].plan->output, values = {0};
    if (columns.count < 2) error_raise("TRANSPOSE_INVALID_INDEX_COLUMN", "There is no column beside the index.");
    const Ast *index = relation->exprs.count ? relation->exprs.items[0] : ast_of_column(arena, columns.items[0]);
    Column key = execution_analyze(execution_of(query), select_over(arena, inputs[0].relation, ASTS(arena, index)))
                     ->output.items[0];
    if (type_is_nested(key.type)) error_raise("TRANSPOSE_INVALID_INDEX_COLUMN", "The index must not be nested.");
    list_each (column, columns)
        if (!names_equal(query, column->name, key.name)) list_push(arena, &values, *column);
    const RowSet *rows = rows_to_transpose(query, inputs[0].relation, index, values);

    Relation *table = relation_new(arena, REL_VALUES, NOWHERE, NULL);
    Relation *named = relation_new(arena, REL_ALIAS, NOWHERE, table);
    list_push(arena, &named->columns, "key");
    AstList *cells = arena_zeros(arena, AstList, values.count);
    for (uint32_t i = 0; i < values.count; i++) list_push(arena, cells + i, ast_of_text(arena, values.items[i].name));
    list_each (page, rows->pages) {
        const Batch *batch = page_store_read(rows->store, arena, *page);
        for (uint32_t row = 0; row < batch->row_count; row++) {
            const String *name = vector_string_at(batch->columns[1], row);
            list_push(arena, &named->columns, arena_strndup(arena, string_bytes(name), name->length));
            for (uint32_t i = 0; i < values.count; i++)
                list_push(arena, cells + i,
                          ast_literal(arena, NOWHERE, expr_literal(arena, batch->columns[i + 2], row)));
        }
    }
    for (uint32_t i = 0; i < values.count; i++)
        list_push(arena, &table->exprs, ast_new(arena, AST_ROW, NOWHERE, cells[i]));
    return named;
}

const Relation *convert_transpose(const Converter *converter, const Pb__Rel__Transpose *message) {
    if (message->n_index > 1) error_raise("TRANSPOSE_INVALID_INDEX_COLUMN", "There can be only one index column.");
    Relation *relation =
        rewrite_over(converter->arena, convert_rel(converter, message->input), "Transpose", transpose, NULL);
    relation->exprs = convert_exprs(converter, message->index, message->n_index);
    return relation;
}

/* One row, with the column's `most` commonest values in an array. */
static const Relation *commonest(Arena *arena, const Relation *input, const char *name, int64_t most) {
    const Ast *value = convert_column_name(arena, name);
    Relation *counts =
        select_over(arena, input,
                    ASTS(arena, ast_alias(arena, value, "item"), ast_fill(arena, "-count(1) AS rarity", (AstList){0})));
    counts->has_group_by = true;
    counts->group_by = ASTS(arena, value);
    const Ast *items = ast_fill(arena, "transform(collect_list(struct(item)), row -> row.item)", (AstList){0});
    return select_over(arena, first_in_order(arena, counts, "rarity", most),
                       ASTS(arena, ast_alias(arena, items, arena_printf(arena, "%s_freqItems", name))));
}

/* Like Spark's, the answer has up to 1 / support values, among them all that are more frequent than the support. */
const Relation *convert_frequent_items(const Converter *converter, const Pb__Rel__FrequentItems *message) {
    Arena *arena = converter->arena;
    double support = message->has_case ? message->support : 0.01;
    if (!(support >= 1e-4 && support <= 1) || !message->n_names)
        message_reject("freqItems needs columns, and a support from 0.0001 to 1.");
    const Relation *input = convert_rel(converter, message->input), *result = NULL;
    for (size_t i = 0; i < message->n_names; i++) {
        const Relation *own = commonest(arena, input, message->names[i], (int64_t)(1 / support));
        Relation *join = relation_new(arena, REL_JOIN, NOWHERE, result);
        list_push(arena, &join->inputs, own);
        join->join_type = JOIN_INNER;
        join->cross = true;
        result = result ? join : own;
    }
    return result;
}
