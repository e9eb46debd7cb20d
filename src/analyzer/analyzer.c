#include <stdarg.h>
#include <stdio.h>

#include "analyzer/resolve.h"
#include "base/excerpt.h"
#include "eval/eval.h"

/* Views and CTEs are copied for each use, so a short text can stand for an enormous plan. */
enum { MAX_RELATIONS = 200000, MAX_COLUMNS = 1000000, MAX_WIDTH = 100000 };

void analyzer_at(const Analyzer *analyzer, Position position) {
    /* A place in a view's text would mislead, so an error there is placed where the view is used. */
    if (position.line && !analyzer->view) analyzer->analysis->position = position;
}

void analyzer_fail(const Analyzer *analyzer, Position position, const char *class_name, const char *format, ...) {
    Error error;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error.message, sizeof error.message, format, arguments);
    va_end(arguments);
    analyzer_at(analyzer, position);
    error_raise(class_name, "%s", error.message);
}

void analyzer_step(const Analyzer *analyzer, Position position) {
    analyzer_at(analyzer, position);
    error_check_stack();
    query_check(analyzer->query);
}

void analyzer_add_relations(const Analyzer *analyzer, uint32_t count) {
    analyzer->analysis->relation_count += count;
    if (analyzer->analysis->relation_count > MAX_RELATIONS || analyzer->query->last_column_id > MAX_COLUMNS)
        error_raise("QUERY_TOO_COMPLEX",
                    "With its views and CTEs written out, the query has more than %d operators or %d columns.",
                    MAX_RELATIONS, MAX_COLUMNS);
}

void analyzer_check_width(size_t column_count) {
    if (column_count > MAX_WIDTH)
        error_raise("QUERY_TOO_COMPLEX", "A row or a value has more than %d columns or fields.", MAX_WIDTH);
}

/* A rewrite tells columns apart by id, so a column that is selected twice needs a second one. */
static Resolved *with_own_ids(const Analyzer *analyzer, Resolved *input, const Plan *plan) {
    if (resolved_is_output_of(input, plan)) return input;
    ItemList items = resolved_items(analyzer, input);
    for (uint32_t i = 0; i < items.count; i++)
        items.items[i].expr = expr_column(analyzer->arena, plan->output.items[i]);
    Resolved *resolved = resolved_project(analyzer, input, plan, items);
    resolved->below = NULL;
    return resolved;
}

static Resolved *with_other_plan(const Analyzer *analyzer, const Resolved *input, const Plan *plan) {
    Resolved *resolved = arena_new(analyzer->arena, Resolved);
    *resolved = (Resolved){plan, .hint = input->hint, .sources = {input}};
    list_each (attribute, input->attributes)
        if (!attribute->hidden) list_push(analyzer->arena, &resolved->attributes, *attribute);
    return resolved;
}

static Resolved *resolve_rewrite(const Analyzer *analyzer, const Relation *relation) {
    RewriteInput *inputs = arena_array(analyzer->arena, RewriteInput, relation->inputs.count);
    for (uint32_t i = 0; i < relation->inputs.count; i++) {
        Resolved *input = resolve_relation(analyzer, relation->inputs.items[i]);
        Relation *stand_in = relation_new(analyzer->arena, REL_RESOLVED, relation->position, NULL);
        inputs[i] = (RewriteInput){stand_in, resolved_plan(analyzer, input)};
        stand_in->context = with_own_ids(analyzer, input, inputs[i].plan);
    }
    return resolve_relation(analyzer, relation->rewrite(analyzer->query, relation, inputs));
}

static Resolved *resolve_kind(const Analyzer *analyzer, const Relation *relation) {
    switch (relation->kind) {
    case REL_ONE_ROW: return resolved_one_row(analyzer);
    case REL_TABLE: return resolve_table(analyzer, relation);
    case REL_FILES: return resolve_files(analyzer, relation);
    case REL_VALUES: return resolve_values(analyzer, relation);
    case REL_DATA: return resolve_data(analyzer, relation);
    case REL_PLAN: return resolved_new(analyzer, plan_renumber(analyzer->query, relation->plan));
    case REL_FUNCTION: return resolve_table_function(analyzer, relation);
    case REL_ALIAS: return resolve_alias(analyzer, relation);
    case REL_FILTER: return resolve_filter(analyzer, relation);
    case REL_SELECT: return resolve_select(analyzer, relation);
    case REL_JOIN: return resolve_join(analyzer, relation);
    case REL_UNION:
    case REL_INTERSECT:
    case REL_EXCEPT: return resolve_set_operation(analyzer, relation);
    case REL_SORT: return resolve_sort(analyzer, relation);
    case REL_LIMIT: return resolve_limit(analyzer, relation);
    case REL_REPARTITION:
        return resolve_repartition(analyzer, resolve_input(analyzer, relation), relation->exprs,
                                   relation->partition_count);
    case REL_HINT: return resolve_hint(analyzer, relation);
    case REL_WITH: return resolve_with(analyzer, relation);
    case REL_LATERAL_VIEW: return resolve_lateral_view(analyzer, relation);
    case REL_PIVOT: return resolve_pivot(analyzer, relation);
    case REL_UNPIVOT: return resolve_unpivot(analyzer, relation);
    case REL_SAMPLE: return resolve_sample(analyzer, relation);
    case REL_REWRITE: return resolve_rewrite(analyzer, relation);
    case REL_RESOLVED:
        return relation->plan ? with_other_plan(analyzer, relation->context, relation->plan) : relation->context;
    }
    error_raise("INTERNAL_ERROR", "Relation kind %d is unknown.", relation->kind);
}

Resolved *resolve_relation(const Analyzer *analyzer, const Relation *relation) {
    analyzer_step(analyzer, relation->position);
    analyzer_add_relations(analyzer, 1);
    Resolved *resolved = resolve_kind(analyzer, relation);
    analyzer_check_width(resolved->attributes.count);
    if (!relation->plan_id) return resolved;
    if (resolved->plan_id) resolved = resolved_over(analyzer, resolved, resolved->plan);
    resolved->plan_id = relation->plan_id;
    return resolved;
}

Resolved *resolve_input(const Analyzer *analyzer, const Relation *relation) {
    Resolved *input = resolve_relation(analyzer, relation->inputs.items[0]);
    analyzer_at(analyzer, relation->position);
    return input;
}

const Plan *resolve_plan(const Analyzer *analyzer, const Relation *relation) {
    return resolved_plan(analyzer, resolve_relation(analyzer, relation));
}

/* One of relation and ast is given. */
typedef struct Request {
    Analyzer analyzer;
    const Relation *relation;
    const Ast *ast;
    const Plan *plan;
    const Expr *value;
} Request;

static void run_request(void *argument) {
    Request *request = argument;
    const Analyzer *analyzer = &request->analyzer;
    if (request->relation) {
        request->plan = ctes_unshare(analyzer, resolve_plan(analyzer, request->relation));
        return;
    }
    const Expr *expr = resolve_alone(analyzer, request->ast, "a constant");
    if (!func_is_constant(expr))
        error_raise("NOT_A_CONSTANT_STRING.NOT_CONSTANT", "The expression must be a constant.");
    request->value = eval_constant(analyzer->query, expr);
}

static Request run_with_position(Query *query, const RelationSource *source, Request request) {
    Analysis *analysis = arena_new(query->arena, Analysis);
    analysis->source = source;
    request.analyzer = (Analyzer){query, query->arena, analysis};
    Error error;
    if (error_catch(run_request, &request, &error)) return request;
    if (!analysis->position.line) error_rethrow(&error);
    size_t used = strlen(error.message);
    if (strstr(error.message, EXCERPT_HEADING)) error_rethrow(&error);
    snprintf(error.message + used, sizeof error.message - used, "; line %u pos %u", analysis->position.line,
             analysis->position.column);
    error_add_excerpt(&error, analysis->position);
    error.position = (Position){0};
    error_rethrow(&error);
}

const Plan *analyze(Query *query, const RelationSource *source, const Relation *relation) {
    return run_with_position(query, source, (Request){.relation = relation}).plan;
}

const Expr *analyze_constant(Query *query, const RelationSource *source, const Ast *ast) {
    return run_with_position(query, source, (Request){.ast = ast}).value;
}
