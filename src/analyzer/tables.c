/* Relations with a name: CTEs, views, tables, files and aliases. */
#include "analyzer/resolve.h"
#include "catalog/files.h"

/* Spark's default for spark.sql.view.maxNestedViewDepth. */
enum { MAX_VIEW_DEPTH = 100 };

/* A view that is being resolved, inside those that use it. */
typedef struct ViewUse {
    const Relation *definition;
    const struct ViewUse *outer;
} ViewUse;

static bool same_files(const Relation *a, const Relation *b) {
    if (a == b) return true;
    if (a->schema != b->schema || strcmp(a->name, b->name) != 0 || a->parts.count != b->parts.count ||
        a->options.count != b->options.count)
        return false;
    for (uint32_t i = 0; i < a->parts.count; i++)
        if (strcmp(a->parts.items[i], b->parts.items[i]) != 0) return false;
    for (uint32_t i = 0; i < a->options.count; i++) {
        Option first = a->options.items[i], second = b->options.items[i];
        if (strcmp(first.key, second.key) != 0 || strcmp(first.value, second.value) != 0) return false;
    }
    return true;
}

static Resolved *scan_table(const Analyzer *analyzer, const Table *table) {
    const Plan *scan = plan_scan(analyzer->query, table);
    if (!table->shown_order) return resolved_new(analyzer, scan);
    ColumnList columns = {0};
    ExprList values = {0};
    for (uint32_t i = 0; i < scan->output.count; i++) {
        list_push(analyzer->arena, &columns, scan->output.items[table->shown_order[i]]);
        list_push(analyzer->arena, &values, expr_column(analyzer->arena, columns.items[i]));
    }
    return resolved_new(analyzer, plan_project(analyzer->arena, scan, values, columns));
}

/* Files are opened once, so that all their uses in a query read one snapshot. */
Resolved *resolve_files(const Analyzer *analyzer, const Relation *files) {
    list_each (opened, analyzer->analysis->tables)
        if (same_files(opened->files, files)) return scan_table(analyzer, opened->table);
    const Table *table = table_open(analyzer->query, files->name, files->parts, files->options, files->schema);
    list_push(analyzer->arena, &analyzer->analysis->tables, (OpenTable){files, table});
    return scan_table(analyzer, table);
}

/* The input's visible names under one qualifier, which may be empty. */
static Resolved *qualify(const Analyzer *analyzer, const Resolved *input, NameList qualifier) {
    Resolved *resolved = arena_new(analyzer->arena, Resolved);
    *resolved = (Resolved){input->plan, .hint = input->hint, .sources = {input}};
    list_reserve(analyzer->arena, &resolved->attributes, input->attributes.count);
    list_each (attribute, input->attributes)
        if (!attribute->hidden)
            list_push(analyzer->arena, &resolved->attributes, (Attribute){attribute->column, qualifier});
    return resolved;
}

static Resolved *name_relation(const Analyzer *analyzer, const Resolved *input, NameList name) {
    Resolved *resolved = qualify(analyzer, input, name);
    Plan *alias = plan_new(analyzer->arena, PLAN_ALIAS, input->plan);
    alias->name = name.count ? name.items[name.count - 1] : "__auto_generated_subquery_name";
    resolved->plan = alias;
    return resolved;
}

static Resolved *resolve_view(const Analyzer *analyzer, const Relation *table, const Relation *definition) {
    const char *name = name_quoted(analyzer->arena, table->parts);
    uint32_t depth = 0;
    for (const ViewUse *use = analyzer->view; use; use = use->outer, depth++)
        if (use->definition == definition) error_raise("RECURSIVE_VIEW", "Recursive view %s detected.", name);
    if (depth >= MAX_VIEW_DEPTH)
        error_raise("VIEW_EXCEED_MAX_NESTED_DEPTH",
                    "The depth of view %s exceeds the maximum view resolution depth (%d).", name, MAX_VIEW_DEPTH);
    if (table->options.count && definition->kind == REL_FILES) {
        Relation *files = arena_copy(analyzer->arena, definition, sizeof *definition);
        files->options.capacity = files->options.count;
        list_extend(analyzer->arena, &files->options, table->options);
        definition = files;
    }
    ViewUse use = {definition, analyzer->view};
    Analyzer inner = {analyzer->query, analyzer->arena, analyzer->analysis, .view = &use};
    bool has_full_name = (definition->kind == REL_PLAN || definition->kind == REL_ALIAS) && definition->parts.count;
    return name_relation(analyzer, resolve_relation(&inner, definition),
                         has_full_name ? definition->parts : table->parts);
}

static const char *const file_formats[] = {"parquet", "csv",  "json", "text",       "delta",
                                           "orc",     "avro", "xml",  "binaryfile", NULL};

static const char *table_hint(const Analyzer *analyzer, NameList name) {
    Arena *arena = analyzer->arena;
    const RelationSource *source = analyzer->analysis->source;
    NameList known = source && source->neighbours ? source->neighbours(source->context, name) : (NameList){0};
    for (const Cte *cte = analyzer->ctes; cte && name.count == 1; cte = cte->next) list_push(arena, &known, cte->name);
    const char *hint = names_hint(arena, known, name.items[name.count - 1]);
    if (*hint || name.count != 2) return hint;
    return names_hint(arena, (NameList){(const char **)file_formats, ARRAY_COUNT(file_formats) - 1}, name.items[0]);
}

static Resolved *find_table(const Analyzer *analyzer, const Relation *table) {
    NameList name = table->parts;
    const Resolved *cte = name.count == 1 ? cte_use(analyzer, name.items[0]) : NULL;
    if (cte) return qualify(analyzer, cte, name);
    const RelationSource *source = analyzer->analysis->source;
    const Relation *definition = source ? source->find(source->context, analyzer->query, name) : NULL;
    if (definition) return resolve_view(analyzer, table, definition);
    if (name.count != 2 || !name_is_one_of(name.items[0], file_formats))
        error_raise("TABLE_OR_VIEW_NOT_FOUND",
                    "The table or view %s cannot be found. Verify the spelling and correctness of the schema and "
                    "catalog.%s",
                    name_quoted(analyzer->arena, name), table_hint(analyzer, name));
    Relation *files = relation_new(analyzer->arena, REL_FILES, table->position, NULL);
    files->name = name.items[0];
    files->parts = name_of(analyzer->arena, name.items[1]);
    files->options = table->options;
    return resolve_files(analyzer, files);
}

Resolved *resolve_table(const Analyzer *analyzer, const Relation *table) {
    Resolved *resolved = find_table(analyzer, table);
    hints_apply(analyzer, table->parts, resolved);
    return resolved;
}

static const char *mismatch_class(const Relation *input) {
    return input->kind == REL_VALUES     ? "INVALID_INLINE_TABLE.NUM_COLUMNS_MISMATCH"
           : input->kind == REL_FUNCTION ? "NUM_TABLE_VALUE_ALIASES_MISMATCH"
                                         : "ASSIGNMENT_ARITY_MISMATCH";
}

static const Resolved *rename_columns(const Analyzer *analyzer, const Resolved *input, const Relation *alias) {
    ItemList items = resolved_items(analyzer, input);
    if (items.count != alias->columns.count)
        error_raise(mismatch_class(alias->inputs.items[0]), "There are %u names for %u columns.", alias->columns.count,
                    items.count);
    if (alias->inputs.items[0]->kind == REL_VALUES) {
        Plan *values = plan_clone(analyzer->arena, input->plan);
        for (uint32_t i = 0; i < items.count; i++) values->output.items[i].name = alias->columns.items[i];
        return resolved_new(analyzer, values);
    }
    for (uint32_t i = 0; i < items.count; i++)
        items.items[i] = item_new(analyzer, items.items[i].expr, alias->columns.items[i]);
    return resolved_project(analyzer, input, input->plan, items);
}

Resolved *resolve_alias(const Analyzer *analyzer, const Relation *alias) {
    Analyzer inner = *analyzer;
    inner.hints = NULL;
    const Resolved *input = resolve_input(&inner, alias);
    if (alias->columns.count) input = rename_columns(analyzer, input, alias);
    NameList name = alias->name ? name_of(analyzer->arena, alias->name) : (NameList){0};
    Resolved *resolved = name_relation(analyzer, input, name);
    if (alias->name) hints_apply(analyzer, name, resolved);
    return resolved;
}
