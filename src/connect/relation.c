#include "analyzer/analyzer.h"
#include "connect/convert.h"

Converter converter_start(Request *request) {
    return (Converter){request->execution->syntax->arena, request};
}

OptionList convert_options(Arena *arena, Pb__Pair *const *pairs, size_t count) {
    OptionList options = {0};
    for (size_t i = 0; i < count; i++)
        list_push(arena, &options, (Option){pairs[i]->key, pairs[i]->has_case ? pairs[i]->value : ""});
    return options;
}

static Relation *over(const Converter *converter, RelationKind kind, const Pb__Rel *input) {
    return relation_new(converter->arena, kind, NOWHERE, convert_rel(converter, input));
}

static const Relation *convert_read(const Converter *converter, const Pb__Rel__Read *read) {
    Arena *arena = converter->arena;
    if (read->is_streaming) error_raise("UNSUPPORTED_FEATURE", "miter does not support streaming.");
    if (!read->kind_case) message_reject("A read has no source.");
    Relation *relation = relation_new(arena, REL_TABLE, NOWHERE, NULL);
    if (read->kind_case == PB__REL__READ__KIND_TABLE) {
        relation->parts = parse_qualified_name(arena, sql_text(read->table->name));
        relation->options = convert_options(arena, read->table->options, read->table->n_options);
        return relation;
    }
    const Pb__Rel__Read__Files *files = read->files;
    relation->kind = REL_FILES;
    relation->name = *files->format ? files->format : "parquet";
    relation->parts = message_names(files->paths, files->n_paths);
    relation->options = convert_options(arena, files->options, files->n_options);
    if (*files->schema) {
        FieldList schema = convert_schema_text(arena, files->schema);
        relation->schema = arena_copy(arena, &schema, sizeof schema);
    }
    return relation;
}

/* colRegex takes a pattern in backquotes, or else a plain name. */
static void add_matching_columns(Query *query, const char *text, ColumnList columns, AstList *items) {
    Arena *arena = query->arena;
    size_t length = strlen(text);
    if (length < 2 || *text != '`' || text[length - 1] != '`') {
        list_push(arena, items, convert_column_name(arena, text));
        return;
    }
    const char *pattern = arena_printf(arena, "%s\\A(?:%.*s)\\z", query->settings->case_sensitive ? "" : "(?i)",
                                       (int)length - 2, text + 1);
    list_each (column, columns) {
        const Ast *test = AST_SQL(arena, ":a RLIKE :b", ast_of_text(arena, column->name), ast_of_text(arena, pattern));
        if (vector_int_at(analyze_constant(query, NULL, test)->value, 0))
            list_push(arena, items, ast_of_column(arena, *column));
    }
}

/* A NULL item stands for the next of the relation's patterns. */
static const Relation *expand_patterns(Query *query, const Relation *relation, const RewriteInput *inputs) {
    AstList items = {0};
    const char **pattern = relation->parts.items;
    list_each (item, relation->values) {
        if (*item)
            list_push(query->arena, &items, *item);
        else
            add_matching_columns(query, *pattern++, inputs[0].plan->output, &items);
    }
    return select_over(query->arena, inputs[0].relation, items);
}

static const Relation *convert_project(const Converter *converter, const Pb__Rel__Project *project) {
    Arena *arena = converter->arena;
    const Relation *input =
        project->input ? convert_rel(converter, project->input) : relation_new(arena, REL_ONE_ROW, NOWHERE, NULL);
    Relation *select = rewrite_over(arena, input, "ColumnPatterns", expand_patterns, NULL);
    for (size_t i = 0; i < project->n_items; i++) {
        const Pb__Expr *item = project->items[i];
        bool is_pattern = item->kind_case == PB__EXPR__KIND_COLUMN_REGEX;
        if (is_pattern) list_push(arena, &select->parts, item->column_regex->text);
        list_push(arena, &select->values, is_pattern ? NULL : convert_expr(converter, item));
    }
    return select->parts.count ? select : select_over(arena, input, select->values);
}

static const Relation *convert_filter(const Converter *converter, const Pb__Rel__Filter *message) {
    Relation *filter = over(converter, REL_FILTER, message->input);
    filter->condition = convert_expr(converter, message->condition);
    return filter;
}

static const Relation *convert_join(const Converter *converter, const Pb__Rel__Join *message, bool lateral) {
    static const JoinType types[] = {
        [PB__REL__JOIN__KIND__FULL] = JOIN_FULL,   [PB__REL__JOIN__KIND__LEFT] = JOIN_LEFT,
        [PB__REL__JOIN__KIND__RIGHT] = JOIN_RIGHT, [PB__REL__JOIN__KIND__ANTI] = JOIN_ANTI,
        [PB__REL__JOIN__KIND__SEMI] = JOIN_SEMI,   [PB__REL__JOIN__KIND__CROSS] = JOIN_INNER};
    if (message->join_with) error_raise("UNSUPPORTED_FEATURE", "miter does not support joinWith.");
    if ((size_t)message->kind >= ARRAY_COUNT(types) || (message->condition && message->n_columns))
        message_reject("A join is malformed.");
    Relation *join = over(converter, REL_JOIN, message->left);
    list_push(converter->arena, &join->inputs, convert_rel(converter, message->right));
    join->join_type = types[message->kind];
    join->cross = message->kind == PB__REL__JOIN__KIND__CROSS;
    join->lateral = lateral;
    join->columns = message_names(message->columns, message->n_columns);
    if (message->condition) join->condition = convert_expr(converter, message->condition);
    if (lateral && (join->columns.count || (join->join_type != JOIN_INNER && join->join_type != JOIN_LEFT)))
        error_raise("INVALID_LATERAL_JOIN_TYPE", "A lateral join must be inner, cross or left outer.");
    return join;
}

static const Relation *convert_set_operation(const Converter *converter, const Pb__Rel__SetOperation *message) {
    RelationKind kind = message->kind == PB__REL__SET_OPERATION__KIND__UNION    ? REL_UNION
                        : message->kind == PB__REL__SET_OPERATION__KIND__EXCEPT ? REL_EXCEPT
                                                                                : REL_INTERSECT;
    Relation *operation = over(converter, kind, message->left);
    list_push(converter->arena, &operation->inputs, convert_rel(converter, message->right));
    operation->distinct = !message->all;
    return message->by_name ? union_by_name(converter->arena, operation, message->allow_missing) : operation;
}

static const Relation *convert_sort(const Converter *converter, const Pb__Rel__Sort *message) {
    if (!message->n_keys) message_reject("A sort has no keys.");
    Relation *sort = over(converter, REL_SORT, message->input);
    sort->exprs = convert_sort_keys(converter, message->keys, message->n_keys);
    sort->within_partitions = !message->global;
    return sort;
}

static const Relation *convert_offset(const Converter *converter, const Pb__Rel__Count *message) {
    Relation *limit = over(converter, REL_LIMIT, message->input);
    limit->offset = ast_of_integer(converter->arena, TYPE_INT, message->count);
    return limit;
}

/* A part of randomSplit. The parts must be disjoint in whatever order the rows come, so a row's random number is a hash
 * of its values, and of its number among the rows that equal it. */
static const Relation *split_rows(Query *query, const Relation *relation, const RewriteInput *inputs) {
    Arena *arena = query->arena;
    const Pb__Rel__Sample *message = relation->context;
    AstList columns = {0}, items = {0};
    WindowSpec *equals = arena_new(arena, WindowSpec);
    list_each (column, inputs[0].plan->output) {
        const Ast *value = ast_of_column(arena, *column);
        list_push(arena, &columns, value);
        list_push(arena, &equals->partition,
                  type_is_nested(column->type) ? ast_cast(arena, value, type_of(TYPE_STRING)) : value);
    }
    const Ast *seed = ast_of_integer(arena, TYPE_LONG, message->seed);
    equals->order = ASTS(arena, ast_ascending(arena, seed));
    Ast *number = ast_call(arena, NOWHERE, "row_number", (AstList){0});
    number->window = equals;
    Ast *hash = ast_call(arena, NOWHERE, "xxhash64", ASTS(arena, seed, number));
    list_extend(arena, &hash->args, equals->partition);
    list_extend(arena, &items, columns);
    list_push(arena, &items, ast_alias(arena, AST_SQL(arena, "(:a >>> 11) / power(2, 53)", hash), "split draw"));
    Relation *filter = relation_new(arena, REL_FILTER, NOWHERE, select_over(arena, inputs[0].relation, items));
    filter->condition = AST_SQL(arena, "`split draw` >= :a AND `split draw` < :b", ast_of_double(arena, message->lower),
                                ast_of_double(arena, message->upper));
    return select_over(arena, filter, columns);
}

static const Relation *convert_sample(const Converter *converter, const Pb__Rel__Sample *message) {
    if (message->is_split)
        return rewrite_over(converter->arena, convert_rel(converter, message->input), "Split", split_rows, message);
    Relation *sample = over(converter, REL_SAMPLE, message->input);
    sample->lower_fraction = message->lower;
    sample->upper_fraction = message->upper;
    sample->with_replacement = message->with_replacement;
    sample->has_seed = message->has_case;
    sample->seed = message->seed;
    return sample;
}

static Relation *table_function(Arena *arena, const char *name, AstList args) {
    Relation *function = relation_new(arena, REL_FUNCTION, NOWHERE, NULL);
    function->name = name;
    function->exprs = args;
    return function;
}

static const Relation *convert_range(Arena *arena, const Pb__Rel__Range *range) {
    AstList args = ASTS(arena, ast_of_integer(arena, TYPE_LONG, range->start),
                        ast_of_integer(arena, TYPE_LONG, range->end), ast_of_integer(arena, TYPE_LONG, range->step));
    if (range->partitions) list_push(arena, &args, ast_of_integer(arena, TYPE_INT, range->partitions));
    return table_function(arena, "range", args);
}

static const Relation *convert_named(const Converter *converter, const Pb__Rel__Alias *message) {
    Relation *alias = over(converter, REL_ALIAS, message->input);
    alias->name = message->name;
    return alias;
}

static const Relation *convert_hint(const Converter *converter, const Pb__Rel *input, const char *name, AstList args) {
    Relation *hint = over(converter, REL_HINT, input);
    hint->name = name;
    hint->exprs = args;
    return hint;
}

static const Relation *convert_repartition_by(const Converter *converter, const Pb__Rel__RepartitionBy *message) {
    Relation *relation = over(converter, REL_REPARTITION, message->input);
    relation->exprs = convert_exprs(converter, message->keys, message->n_keys);
    relation->partition_count = MAX(message->count, 0);
    uint32_t sort_keys = 0;
    list_each (key, relation->exprs) sort_keys += (*key)->kind == AST_SORT_KEY;
    if (sort_keys && sort_keys < relation->exprs.count)
        message_reject("Either all the keys of a repartition have an order, or none.");
    relation->no_ordinals = true;
    return relation;
}

static const Relation *convert_drop(const Converter *converter, const Pb__Rel__Drop *drop) {
    Arena *arena = converter->arena;
    Ast *star = ast_star(arena);
    star->is_try = true;
    AstList columns = convert_exprs(converter, drop->columns, drop->n_columns);
    list_each (column, columns)
        if ((*column)->kind == AST_COLUMN) list_push(arena, &star->args, *column);
    for (size_t i = 0; i < drop->n_names; i++) {
        Ast *name = ast_column(arena, NOWHERE, drop->names[i]);
        name->is_try = true;
        list_push(arena, &star->args, name);
    }
    return select_over(arena, convert_rel(converter, drop->input), ASTS(arena, star));
}

static const Relation *convert_unpivot(const Converter *converter, const Pb__Rel__Unpivot *message) {
    Arena *arena = converter->arena;
    Relation *unpivot = over(converter, REL_UNPIVOT, message->input);
    unpivot->has_group_by = unpivot->include_nulls = true;
    unpivot->group_by = convert_exprs(converter, message->ids, message->n_ids);
    unpivot->name = message->name_column;
    list_push(arena, &unpivot->columns, message->value_column);
    if (message->values && !message->values->n_items)
        error_raise("UNPIVOT_REQUIRES_VALUE_COLUMNS", "At least one value column needs to be specified for UNPIVOT.");
    for (size_t i = 0; message->values && i < message->values->n_items; i++)
        list_push(arena, &unpivot->values,
                  ast_new(arena, AST_GROUP, NOWHERE, ASTS(arena, convert_expr(converter, message->values->items[i]))));
    return unpivot;
}

static const Relation *convert_remote(const Converter *converter, const char *id) {
    Definition *frame = views_find(&converter->request->client->frames, converter->arena, id);
    if (!frame || !frame->relation)
        error_raise("INVALID_PLAN_INPUT", "The DataFrame %s is not in this session, which may have expired.", id);
    return execution_use(converter->request->execution, frame);
}

const Relation *convert_reference(const Converter *converter, int64_t plan_id) {
    for (const References *references = converter->references; references; references = references->outer) {
        for (size_t i = 0; i < references->with->n_references; i++) {
            const Pb__Rel *rel = references->with->references[i];
            if (!rel->common || !rel->common->has_case || rel->common->plan_id != plan_id) continue;
            /* A subquery is a whole plan of its own, so it cannot name itself. */
            return convert_rel(&(Converter){converter->arena, converter->request, references->outer}, rel);
        }
    }
    message_reject("A subquery names a plan that is missing.");
}

static AstList sql_parameters(const Converter *converter, const Pb__Rel__Sql *sql) {
    Arena *arena = converter->arena;
    AstList values = convert_exprs(converter, sql->values, sql->n_values);
    for (size_t i = 0; i < sql->n_literals; i++)
        list_push(arena, &values, convert_literal(converter, sql->literals[i]));
    for (size_t i = 0; i < sql->n_named_values + sql->n_named_literals; i++) {
        const Pb__Expr__Named *named = i < sql->n_named_values ? sql->named_values[i] : NULL;
        const Pb__Rel__Sql__NamedLiteral *literal = named ? NULL : sql->named_literals[i - sql->n_named_values];
        const Ast *value = named ? convert_expr(converter, named->value) : convert_literal(converter, literal->value);
        Ast *parameter = ast_new(arena, AST_NAMED_ARGUMENT, NOWHERE, ASTS(arena, value));
        parameter->name = named ? named->name : literal->name;
        list_push(arena, &values, parameter);
    }
    return values;
}

static bool is_sql(const Pb__Rel *rel) {
    return rel && rel->kind_case == PB__REL__KIND_SQL;
}

const Statement *convert_statement(const Converter *converter, const Pb__Rel *rel) {
    Arena *arena = converter->arena;
    const Pb__Rel__WithRelations *with =
        rel && rel->kind_case == PB__REL__KIND_WITH_RELATIONS ? rel->with_relations : NULL;
    if (with) rel = with->root;
    if (!is_sql(rel)) message_reject("A SQL command has no SQL.");
    SqlText text = message_sql(rel->sql->text);
    text.parameters = sql_parameters(converter, rel->sql);
    const Statement *parsed = parse_statement(arena, converter->request->execution->query.settings, text);
    if (!with || !parsed->query) return parsed;

    Relation *named = relation_new(arena, REL_WITH, NOWHERE, parsed->query);
    for (size_t i = 0; i < with->n_references; i++) {
        if (with->references[i]->kind_case != PB__REL__KIND_ALIAS) message_reject("A DataFrame in SQL has no name.");
        list_push(arena, &named->ctes, convert_named(converter, with->references[i]->alias));
    }
    Statement *statement = arena_copy(arena, parsed, sizeof *parsed);
    statement->query = named;
    return statement;
}

static const Relation *convert_sql(const Converter *converter, const Pb__Rel *rel) {
    if (rel->kind_case == PB__REL__KIND_WITH_RELATIONS && !is_sql(rel->with_relations->root)) {
        References references = {rel->with_relations, converter->references};
        return convert_rel(&(Converter){converter->arena, converter->request, &references}, rel->with_relations->root);
    }
    const Statement *statement = convert_statement(converter, rel);
    if (statement->kind != STATEMENT_QUERY) message_reject("Only a query can be part of a plan.");
    return statement->query;
}

static const Relation *convert_created_table(const Converter *converter, const Pb__Rel *rel) {
    const char *name = created_table(converter->request, rel);
    if (!name) message_refuse(rel, rel->kind_case);
    Relation *table = relation_new(converter->arena, REL_TABLE, NOWHERE, NULL);
    table->parts = parse_qualified_name(converter->arena, sql_text(name));
    return table;
}

static const Relation *convert_kind(const Converter *converter, const Pb__Rel *rel) {
    Arena *arena = converter->arena;
    switch (rel->kind_case) {
    case PB__REL__KIND_READ: return convert_read(converter, rel->read);
    case PB__REL__KIND_CATALOG: return convert_created_table(converter, rel);
    case PB__REL__KIND_PROJECT: return convert_project(converter, rel->project);
    case PB__REL__KIND_FILTER: return convert_filter(converter, rel->filter);
    case PB__REL__KIND_JOIN:
    case PB__REL__KIND_LATERAL_JOIN:
        return convert_join(converter, rel->join, rel->kind_case == PB__REL__KIND_LATERAL_JOIN);
    case PB__REL__KIND_SET_OPERATION: return convert_set_operation(converter, rel->set_operation);
    case PB__REL__KIND_SORT: return convert_sort(converter, rel->sort);
    case PB__REL__KIND_LIMIT: return limit_over(arena, convert_rel(converter, rel->limit->input), rel->limit->count);
    case PB__REL__KIND_OFFSET: return convert_offset(converter, rel->offset);
    case PB__REL__KIND_TAIL: return convert_tail(converter, rel->tail);
    case PB__REL__KIND_AGGREGATE: return convert_aggregate(converter, rel->aggregate);
    case PB__REL__KIND_SQL:
    case PB__REL__KIND_WITH_RELATIONS: return convert_sql(converter, rel);
    case PB__REL__KIND_LOCAL: return convert_local(converter, rel->local);
    case PB__REL__KIND_UPLOADED: return convert_uploaded(converter, rel->uploaded);
    case PB__REL__KIND_REMOTE: return convert_remote(converter, rel->remote->value);
    case PB__REL__KIND_SAMPLE: return convert_sample(converter, rel->sample);
    case PB__REL__KIND_DEDUPLICATE: return convert_deduplicate(converter, rel->deduplicate);
    case PB__REL__KIND_RANGE: return convert_range(arena, rel->range);
    case PB__REL__KIND_ALIAS: return convert_named(converter, rel->alias);
    case PB__REL__KIND_REPARTITION:
        return convert_hint(converter, rel->repartition->input, rel->repartition->shuffle ? "repartition" : "coalesce",
                            ASTS(arena, ast_of_integer(arena, TYPE_INT, rel->repartition->count)));
    case PB__REL__KIND_REPARTITION_BY: return convert_repartition_by(converter, rel->repartition_by);
    case PB__REL__KIND_HINT:
        return convert_hint(converter, rel->hint->input, rel->hint->name,
                            convert_exprs(converter, rel->hint->args, rel->hint->n_args));
    case PB__REL__KIND_TO_DF: return convert_to_df(converter, rel->to_df);
    case PB__REL__KIND_TO_SCHEMA: return convert_to_schema(converter, rel->to_schema);
    case PB__REL__KIND_RENAME: return convert_rename(converter, rel->rename);
    case PB__REL__KIND_WITH_COLUMNS: return convert_with_columns(converter, rel->with_columns);
    case PB__REL__KIND_DROP: return convert_drop(converter, rel->drop);
    case PB__REL__KIND_UNPIVOT: return convert_unpivot(converter, rel->unpivot);
    case PB__REL__KIND_TABLE_FUNCTION:
        return table_function(arena, rel->table_function->name,
                              convert_exprs(converter, rel->table_function->args, rel->table_function->n_args));
    case PB__REL__KIND_FILL: return convert_fill(converter, rel->fill);
    case PB__REL__KIND_DROP_NULLS: return convert_drop_nulls(converter, rel->drop_nulls);
    case PB__REL__KIND_REPLACE: return convert_replace(converter, rel->replace);
    case PB__REL__KIND_MAP_PARTITIONS:
    case PB__REL__KIND_GROUP_MAP:
    case PB__REL__KIND_COGROUP_MAP: return convert_python_map(converter, rel);
    default: return convert_statistic(converter, rel);
    }
}

static const Relation *same_relation(Query *query, const Relation *relation, const RewriteInput *inputs) {
    return inputs[0].relation;
}

const Relation *convert_rel(const Converter *converter, const Pb__Rel *rel) {
    if (!rel) message_reject("A relation is missing.");
    error_check_stack();
    const Relation *relation = convert_kind(converter, rel);
    if (!rel->common || !rel->common->has_case) return relation;
    relation = through_cache(converter, rel, relation);
    Relation *marked = relation->plan_id ? rewrite_over(converter->arena, relation, "DataFrame", same_relation, NULL)
                                         : arena_copy(converter->arena, relation, sizeof *relation);
    marked->plan_id = (int64_t)((uint64_t)rel->common->plan_id + 1);
    return marked;
}
