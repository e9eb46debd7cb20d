/* The DataFrame steps that work column by column. */
#include "connect/convert.h"
#include "format/metadata.h"

static ColumnList input_columns(const RewriteInput *inputs) {
    return inputs[0].plan->output;
}

static const Relation *project(Query *query, const RewriteInput *inputs, AstList items) {
    return select_over(query->arena, inputs[0].relation, items);
}

/* The first column with the name, or NULL. */
static const Column *column_named(const Query *query, ColumnList columns, const char *name) {
    list_each (column, columns)
        if (names_equal(query, column->name, name)) return column;
    return NULL;
}

ColumnList columns_named(Query *query, ColumnList columns, NameList names) {
    if (!names.count) return columns;
    ColumnList chosen = {0};
    list_each (name, names) {
        const char *plain = column_named(query, columns, *name) ? *name : NULL;
        NameList parts = plain ? (NameList){0} : convert_column_name(query->arena, *name)->parts;
        if (!plain && (parts.count > 1 || !column_named(query, columns, plain = parts.items[0])))
            error_raise("UNRESOLVED_COLUMN.WITHOUT_SUGGESTION", "A column with name `%s` cannot be resolved.", *name);
        list_each (column, columns)
            if (names_equal(query, column->name, plain)) list_push(query->arena, &chosen, *column);
    }
    return chosen;
}

static const Relation *add_columns(Query *query, const Relation *relation, const RewriteInput *inputs) {
    ColumnList columns = input_columns(inputs);
    AstList items = {0};
    bool replaces = false;
    list_each (alias, relation->exprs) replaces |= column_named(query, columns, (*alias)->parts.items[0]) != NULL;
    if (replaces)
        list_each (column, columns) list_push(query->arena, &items, ast_of_column(query->arena, *column));
    else
        list_push(query->arena, &items, ast_star(query->arena));
    list_each (alias, relation->exprs) {
        const char *name = (*alias)->parts.items[0];
        for (const Ast **earlier = relation->exprs.items; earlier < alias; earlier++)
            if (names_equal(query, (*earlier)->parts.items[0], name))
                error_raise("COLUMN_ALREADY_EXISTS", "The column `%s` is given twice.", name);
        if (!column_named(query, columns, name)) list_push(query->arena, &items, *alias);
        for (uint32_t i = 0; i < columns.count; i++)
            if (names_equal(query, columns.items[i].name, name)) items.items[i] = *alias;
    }
    return project(query, inputs, items);
}

const Relation *convert_with_columns(const Converter *converter, const Pb__Rel__WithColumns *message) {
    Relation *relation =
        rewrite_over(converter->arena, convert_rel(converter, message->input), "WithColumns", add_columns, NULL);
    for (size_t i = 0; i < message->n_aliases; i++)
        list_push(converter->arena, &relation->exprs, convert_alias(converter, message->aliases[i]));
    return relation;
}

static const Ast *renamed(Arena *arena, Column column, const char *name) {
    const Ast *reference = ast_of_column(arena, column);
    return strcmp(name, column.name) == 0 ? reference : ast_alias(arena, reference, name);
}

/* Each change sees the names that those before it gave. */
static const Relation *rename_columns(Query *query, const Relation *relation, const RewriteInput *inputs) {
    AstList items = {0};
    list_each (column, input_columns(inputs)) {
        const char *name = column->name;
        list_each (change, relation->options)
            if (names_equal(query, name, change->key)) name = change->value;
        list_push(query->arena, &items, renamed(query->arena, *column, name));
    }
    return project(query, inputs, items);
}

const Relation *convert_rename(const Converter *converter, const Pb__Rel__Rename *message) {
    Relation *relation =
        rewrite_over(converter->arena, convert_rel(converter, message->input), "Rename", rename_columns, NULL);
    relation->options = message->n_renames
                            ? convert_options(converter->arena, message->renames, message->n_renames)
                            : convert_options(converter->arena, message->unordered, message->n_unordered);
    return relation;
}

static const Relation *name_columns(Query *query, const Relation *relation, const RewriteInput *inputs) {
    ColumnList columns = input_columns(inputs);
    if (columns.count != relation->columns.count)
        error_raise("ASSIGNMENT_ARITY_MISMATCH", "There are %u names for %u columns.", relation->columns.count,
                    columns.count);
    AstList items = {0};
    for (uint32_t i = 0; i < columns.count; i++)
        list_push(query->arena, &items,
                  ast_alias(query->arena, ast_of_column(query->arena, columns.items[i]), relation->columns.items[i]));
    return project(query, inputs, items);
}

const Relation *convert_to_df(const Converter *converter, const Pb__Rel__Names *message) {
    Relation *relation =
        rewrite_over(converter->arena, convert_rel(converter, message->input), "ToDF", name_columns, NULL);
    relation->columns = message_names(message->names, message->n_names);
    return relation;
}

static const Ast *null_of(Arena *arena, const Type *type) {
    return ast_literal(arena, NOWHERE, expr_null(arena, type));
}

static const Field *field_named(const Query *query, FieldList fields, const char *name) {
    list_each (field, fields)
        if (names_equal(query, field->name, name)) return field;
    return NULL;
}

/* The value with its structs' fields matched by name to those of `to`. */
static const Ast *align(Query *query, const Ast *value, const Type *from, const Type *to) {
    Arena *arena = query->arena;
    if (from->id != to->id || from->id == TYPE_MAP || !type_is_nested(from) || type_equal(from, to)) return value;
    if (from->id == TYPE_ARRAY) {
        const Ast *element =
            align(query, ast_column(arena, NOWHERE, "element"), from->fields.items[0].type, to->fields.items[0].type);
        return AST_SQL(arena, "transform(:a, element -> :b)", value, element);
    }
    AstList parts = {0};
    list_each (field, to->fields) {
        const Field *own = field_named(query, from->fields, field->name);
        const Ast *part =
            own ? align(query, AST_SQL(arena, ":a[:b]", value, ast_of_text(arena, own->name)), own->type, field->type)
                : null_of(arena, field->type);
        list_push(arena, &parts, ast_alias(arena, part, field->name));
    }
    return AST_SQL(arena, "CASE WHEN :a IS NOT NULL THEN :b END", value, ast_new(arena, AST_ROW, NOWHERE, parts));
}

static const Relation *fit_schema(Query *query, const Relation *relation, const RewriteInput *inputs) {
    Arena *arena = query->arena;
    AstList items = {0};
    list_each (field, *relation->schema) {
        const Column *column = column_named(query, input_columns(inputs), field->name);
        if (!field->nullable && (!column || column->nullable))
            error_raise("NULLABLE_COLUMN_OR_FIELD",
                        "Column `%s` is missing or nullable, but is required to be non-nullable.", field->name);
        const Ast *value = column ? align(query, ast_of_column(arena, *column), column->type, field->type)
                                  : null_of(arena, field->type);
        const char *metadata = metadata_merge(arena, column ? column->metadata : NULL, field->metadata);
        list_push(arena, &items, ast_alias_with(arena, ast_cast(arena, value, field->type), field->name, metadata));
    }
    return project(query, inputs, items);
}

const Relation *convert_to_schema(const Converter *converter, const Pb__Rel__ToSchema *message) {
    Relation *relation =
        rewrite_over(converter->arena, convert_rel(converter, message->input), "ToSchema", fit_schema, NULL);
    const Type *schema = convert_type(converter->arena, message->schema);
    if (schema->id != TYPE_STRUCT) message_reject("A schema is not a struct.");
    relation->schema = &schema->fields;
    return relation;
}

/* The type that both sides' structs are aligned to: the first's fields, then those that only the second has. */
static const Type *merged_shape(Query *query, const Type *first, const Type *second, bool allow_missing) {
    if (first->id != second->id || first->id == TYPE_MAP || !type_is_nested(first)) return first;
    Type *merged = arena_copy(query->arena, first, sizeof *first);
    merged->fields = (FieldList){0};
    list_each (field, first->fields) {
        const Field *other =
            first->id == TYPE_ARRAY ? second->fields.items : field_named(query, second->fields, field->name);
        if (!other && !allow_missing)
            error_raise("UNRESOLVED_COLUMN_AMONG_FIELD_NAMES",
                        "Cannot resolve column name \"%s\" in the second DataFrame.", field->name);
        list_push(query->arena, &merged->fields,
                  (Field){field->name,
                          other ? merged_shape(query, field->type, other->type, allow_missing) : field->type, true,
                          field->metadata});
    }
    list_each (field, second->fields) {
        if (first->id == TYPE_ARRAY || field_named(query, first->fields, field->name)) continue;
        if (!allow_missing)
            error_raise("NUM_COLUMNS_MISMATCH", "The first DataFrame of a union has no column `%s`.", field->name);
        list_push(query->arena, &merged->fields, *field);
    }
    return merged;
}

static const Relation *align_side(Query *query, RewriteInput side, FieldList fields) {
    Arena *arena = query->arena;
    ColumnList columns = side.plan->output;
    list_each (column, columns)
        if (column_named(query, columns, column->name) != column)
            error_raise("COLUMN_ALREADY_EXISTS", "A side of a union by name has the column `%s` twice.", column->name);
    AstList items = {0};
    list_each (field, fields) {
        const Column *column = column_named(query, columns, field->name);
        const Ast *value = column ? align(query, ast_of_column(arena, *column), column->type, field->type)
                                  : null_of(arena, field->type);
        list_push(arena, &items, value->kind == AST_COLUMN ? value : ast_alias(arena, value, field->name));
    }
    return select_over(arena, side.relation, items);
}

static const Relation *match_names(Query *query, const Relation *relation, const RewriteInput *inputs) {
    Arena *arena = query->arena;
    const Type *rows[2];
    for (int side = 0; side < 2; side++)
        rows[side] = type_struct(arena, columns_fields(arena, inputs[side].plan->output));
    FieldList fields = merged_shape(query, rows[0], rows[1], relation->include_nulls)->fields;
    Relation *both = relation_new(arena, REL_UNION, NOWHERE, align_side(query, inputs[0], fields));
    list_push(arena, &both->inputs, align_side(query, inputs[1], fields));
    both->distinct = relation->distinct;
    return both;
}

const Relation *union_by_name(Arena *arena, const Relation *union_, bool allow_missing) {
    Relation *relation = rewrite_over(arena, NULL, "UnionByName", match_names, NULL);
    relation->inputs = union_->inputs;
    relation->distinct = union_->distinct;
    relation->include_nulls = allow_missing;
    return relation;
}

static const Relation *keep_first_rows(Query *query, const Relation *relation, const RewriteInput *inputs) {
    Arena *arena = query->arena;
    ColumnList keys = relation->distinct || relation->columns.count
                          ? columns_named(query, input_columns(inputs), relation->columns)
                          : (ColumnList){0};
    if (!keys.count) return limit_over(arena, inputs[0].relation, 1);
    Relation *select = select_over(arena, inputs[0].relation, (AstList){0});
    select->has_group_by = select->no_lateral_aliases = true;
    list_each (column, input_columns(inputs)) {
        const Ast *item = ast_of_column(arena, *column);
        if (columns_find(keys, column->id) >= 0)
            list_push(arena, &select->group_by, item);
        else
            item = ast_alias_with(arena, AST_SQL(arena, "first(:a)", item), column->name, column->metadata);
        list_push(arena, &select->exprs, item);
    }
    return select;
}

const Relation *convert_deduplicate(const Converter *converter, const Pb__Rel__Deduplicate *message) {
    if (message->within_watermark)
        error_raise("UNSUPPORTED_FEATURE", "miter does not support dropDuplicatesWithinWatermark.");
    Relation *relation =
        rewrite_over(converter->arena, convert_rel(converter, message->input), "Deduplicate", keep_first_rows, NULL);
    relation->columns = message_names(message->names, message->n_names);
    relation->distinct = message->all_columns;
    return relation;
}

/* One value for many columns changes only those of its own kind. */
static bool suits(const Type *column, const Ast *value) {
    const Type *type = value->literal ? value->literal->type : NULL;
    return type && (type_is_numeric(type) ? type_is_numeric(column) : type->id == column->id);
}

static const Ast *without_nan(Arena *arena, Column column) {
    const Ast *value = ast_of_column(arena, column);
    return type_is_floating(column.type) ? AST_SQL(arena, "CASE WHEN NOT isnan(:a) THEN :a END", value) : value;
}

static const Relation *fill_nulls(Query *query, const Relation *relation, const RewriteInput *inputs) {
    Arena *arena = query->arena;
    ColumnList columns = input_columns(inputs);
    AstList items = {0};
    list_each (column, columns) list_push(arena, &items, ast_of_column(arena, *column));
    bool one_value = relation->values.count == 1;
    for (uint32_t i = 0; i < relation->values.count; i++) {
        const Ast *value = relation->values.items[i];
        ColumnList chosen =
            columns_named(query, columns, one_value ? relation->columns : (NameList){relation->columns.items + i, 1});
        list_each (column, chosen) {
            if (one_value && !suits(column->type, value)) continue;
            const Ast *filled =
                AST_SQL(arena, "coalesce(:a, :b)", without_nan(arena, *column), ast_cast(arena, value, column->type));
            items.items[columns_find(columns, column->id)] = ast_alias(arena, filled, column->name);
        }
    }
    return project(query, inputs, items);
}

const Relation *convert_fill(const Converter *converter, const Pb__Rel__Fill *message) {
    if (message->n_values != 1 && message->n_values != message->n_names)
        message_reject("fillna needs one value, or one per column.");
    Relation *relation =
        rewrite_over(converter->arena, convert_rel(converter, message->input), "FillNulls", fill_nulls, NULL);
    relation->columns = message_names(message->names, message->n_names);
    for (size_t i = 0; i < message->n_values; i++)
        list_push(converter->arena, &relation->values, convert_literal(converter, message->values[i]));
    return relation;
}

static const Relation *drop_nulls(Query *query, const Relation *relation, const RewriteInput *inputs) {
    Arena *arena = query->arena;
    const Pb__Rel__DropNulls *message = relation->context;
    ColumnList columns = columns_named(query, input_columns(inputs), message_names(message->names, message->n_names));
    bool needs_all = !message->has_case || message->least == (int64_t)columns.count;
    const Ast *test =
        needs_all ? ast_literal(arena, NOWHERE, expr_boolean(arena, true)) : ast_of_integer(arena, TYPE_INT, 0);
    list_each (column, columns)
        test = AST_SQL(arena, needs_all ? ":a AND :b IS NOT NULL" : ":a + CAST(:b IS NOT NULL AS INT)", test,
                       without_nan(arena, *column));
    Relation *filter = relation_new(arena, REL_FILTER, NOWHERE, inputs[0].relation);
    filter->condition =
        needs_all ? test : AST_SQL(arena, ":a >= :b", test, ast_of_integer(arena, TYPE_INT, message->least));
    return filter;
}

const Relation *convert_drop_nulls(const Converter *converter, const Pb__Rel__DropNulls *message) {
    return rewrite_over(converter->arena, convert_rel(converter, message->input), "DropNulls", drop_nulls, message);
}

static const Relation *replace_values(Query *query, const Relation *relation, const RewriteInput *inputs) {
    Arena *arena = query->arena;
    ColumnList chosen = columns_named(query, input_columns(inputs), relation->columns);
    AstList items = {0};
    list_each (column, input_columns(inputs)) {
        const Ast *value = ast_of_column(arena, *column);
        AstList cases = {0};
        for (uint32_t i = 0; i < relation->keys.count && columns_find(chosen, column->id) >= 0; i++) {
            if (!suits(column->type, relation->keys.items[i])) continue;
            list_push(arena, &cases, AST_SQL(arena, ":a = :b", value, relation->keys.items[i]));
            list_push(arena, &cases, ast_cast(arena, relation->values.items[i], column->type));
        }
        list_push(arena, &cases, value);
        list_push(arena, &items,
                  cases.count > 1 ? ast_alias(arena, ast_new(arena, AST_CASE, NOWHERE, cases), column->name) : value);
    }
    return project(query, inputs, items);
}

const Relation *convert_replace(const Converter *converter, const Pb__Rel__Replace *message) {
    Relation *relation =
        rewrite_over(converter->arena, convert_rel(converter, message->input), "Replace", replace_values, NULL);
    relation->columns = message_names(message->names, message->n_names);
    for (size_t i = 0; i < message->n_changes; i++) {
        list_push(converter->arena, &relation->keys, convert_literal(converter, message->changes[i]->from));
        list_push(converter->arena, &relation->values, convert_literal(converter, message->changes[i]->to));
    }
    return relation;
}
