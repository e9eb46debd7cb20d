#include "adaptive/explain.h"

#include "exec/scan.h"

typedef struct Explaining {
    Query *query;
    Arena *arena;
    bool measured, with_figures, formatted;
} Explaining;

static void print_list(Buffer *out, const char *before, ExprList exprs, const char *after) {
    buffer_puts(out, before);
    exprs_print(out, exprs);
    buffer_puts(out, after);
}

static ExprList side_keys(Arena *arena, const JoinTerms *terms, uint32_t side) {
    ExprList keys = {0};
    list_each (key, terms->keys) list_push(arena, &keys, key->sides[side]);
    return keys;
}

static JoinOperator operator_of(const JoinChoice *choice) {
    if (choice->ranged && !choice->presorted) return choice->partitioned;
    return choice->presorted ? SORT_MERGE_JOIN : choice->is_partitioned ? choice->partitioned : choice->shared;
}

/* What the condition has besides keys, as one expression or none. */
static ExprList other_condition(Arena *arena, const JoinTerms *terms) {
    ExprList rest = {0};
    list_extend(arena, &rest, terms->gates[0]);
    list_extend(arena, &rest, terms->gates[1]);
    list_extend(arena, &rest, terms->rest);
    return rest.count ? EXPRS(arena, expr_and(arena, rest)) : rest;
}

static void print_join(Buffer *out, const Step *step) {
    static const char *const names[] = {"BroadcastHashJoin", "ShuffledHashJoin",        "SortMergeJoin",
                                        "RangeJoin",         "BroadcastNestedLoopJoin", "CartesianProduct"};
    const JoinChoice *choice = &step->join;
    JoinOperator kind = operator_of(choice);
    const char *type = join_type_name(step->plan->join_type), *build = choice->build_side ? "BuildRight" : "BuildLeft";
    buffer_printf(out, "%s%s", names[kind], choice->outcome.skewed ? "(skew=true)" : "");
    if (kind <= RANGE_JOIN) {
        print_list(out, " [", side_keys(out->arena, &choice->terms, 0), "], ");
        print_list(out, "[", side_keys(out->arena, &choice->terms, 1), "], ");
        buffer_puts(out, type);
        if (kind != SORT_MERGE_JOIN) buffer_printf(out, ", %s", build);
    } else if (kind == BROADCAST_NESTED_LOOP_JOIN) {
        buffer_printf(out, " %s, %s", build, type);
    }
    ExprList rest = other_condition(out->arena, &choice->terms);
    if (rest.count) print_list(out, kind == CARTESIAN_PRODUCT ? " " : ", ", rest, "");
    if (kind == BROADCAST_HASH_JOIN) buffer_puts(out, ", false");
}

static TextTree *sort_line(Arena *arena, ExprList keys, TextTree *child) {
    SortKeyList order = {0};
    list_each (key, keys) list_push(arena, &order, (SortKey){*key, false, true});
    Buffer out = {arena};
    buffer_puts(&out, "Sort [");
    sort_keys_print(&out, order);
    buffer_puts(&out, "], false, 0");
    return text_tree_new(arena, buffer_text(&out), child);
}

/* What lies between a join and one of its inputs. */
static TextTree *above_join_input(const Explaining *work, const Step *step, uint32_t side, TextTree *input) {
    const JoinChoice *choice = &step->join;
    Arena *arena = work->arena;
    JoinOperator kind = operator_of(choice);
    ExprList keys = side_keys(arena, &choice->terms, side);
    Buffer out = {arena};
    if (choice->presorted || choice->ranged || kind == CARTESIAN_PRODUCT) return input;
    if (!choice->is_partitioned || keys.count == 0) {
        if (side != choice->build_side) return input;
        if (keys.count)
            print_list(&out, "BroadcastExchange HashedRelationBroadcastMode(List(", keys, "),false)");
        else
            buffer_puts(&out, "BroadcastExchange IdentityBroadcastMode");
        return text_tree_new(arena, buffer_text(&out), input);
    }
    print_list(&out, "Exchange hashpartitioning(", keys, "");
    buffer_printf(&out, ", %u), ENSURE_REQUIREMENTS", choice->bucket_count);
    TextTree *tree = text_tree_new(arena, buffer_text(&out), input);
    static const char *const reads[] = {NULL, "AQEShuffleRead coalesced", "AQEShuffleRead skewed",
                                        "AQEShuffleRead coalesced and skewed"};
    const char *read = reads[choice->outcome.coalesced + 2 * choice->outcome.skewed];
    if (read) tree = text_tree_new(arena, read, tree);
    return kind == SORT_MERGE_JOIN ? sort_line(arena, keys, tree) : tree;
}

static void print_repartition(Buffer *out, const Step *step, bool measured) {
    const Plan *plan = step->plan;
    bool has_keys = plan->keys.count || plan->order.count;
    buffer_printf(out, "Exchange %s(",
                  plan->order.count ? "rangepartitioning"
                  : has_keys        ? "hashpartitioning"
                                    : "RoundRobinPartitioning");
    exprs_print(out, plan->keys);
    sort_keys_print(out, plan->order);
    if (has_keys && plan->partition_count) buffer_puts(out, ", ");
    if (plan->partition_count) buffer_printf(out, "%ld", plan->partition_count);
    buffer_printf(out, "), %s", plan->partition_count ? "REPARTITION_BY_NUM" : "REPARTITION_BY_COL");
    if (measured && !step->exchanges) buffer_puts(out, ", skipped as nothing observes it");
}

static void print_sort(Buffer *out, const Step *step) {
    bool is_top = step->sort_limit != NO_LIMIT;
    if (is_top)
        buffer_printf(out, "TakeOrderedAndProject(limit=%ld, orderBy=[", step->sort_limit);
    else
        buffer_puts(out, "Sort [");
    sort_keys_print(out, step->plan->order);
    buffer_puts(out, is_top ? "])" : step->plan->within_partitions ? "], false, 0" : "], true, 0");
}

static void print_columns(Buffer *out, const char *name, ColumnList columns) {
    buffer_puts(out, name);
    print_list(out, " [", columns_as_exprs(out->arena, columns), "]");
}

static void print_node(const Explaining *work, Buffer *out, const Step *step) {
    const Plan *plan = step->plan;
    switch (plan->kind) {
    case PLAN_SCAN: buffer_puts(out, scan_describe(work->arena, plan)); break;
    case PLAN_VALUES: print_columns(out, "LocalTableScan", plan->output); break;
    case PLAN_STAGE: print_columns(out, plan->stage->step ? "QueryStage" : "InMemoryTableScan", plan->output); break;
    case PLAN_JOIN: print_join(out, step); break;
    case PLAN_SORT: print_sort(out, step); break;
    case PLAN_REPARTITION: print_repartition(out, step, work->measured); break;
    case PLAN_AGGREGATE:
        print_list(out, "HashAggregate(keys=[", plan->keys, "], ");
        print_list(out, "functions=[", plan->exprs, "])");
        break;
    default: plan_print_node(out, plan);
    }
}

static void print_figures(Buffer *out, const Step *step) {
    const Metrics *metrics = &step->metrics;
    if (!step->ran) {
        buffer_puts(out, "  {not run}");
        return;
    }
    buffer_printf(out, "  {rows=%lu, estimated=%.0f, time=%.1f ms", (uint64_t)step->row_count,
                  step->plan->estimated_rows, (double)metrics->nanos / 1e6);
    if (metrics->memory_bytes) buffer_printf(out, ", memory=%s", bytes_text(out->arena, metrics->memory_bytes));
    if (metrics->spilled_bytes) buffer_printf(out, ", spilled=%s", bytes_text(out->arena, metrics->spilled_bytes));
    buffer_putc(out, '}');
}

static void add_details(Arena *arena, const Step *step, TextTree *tree) {
    Buffer out = {arena};
    print_columns(&out, arena_printf(arena, "Output [%u]:", step->plan->output.count), step->plan->output);
    list_push(arena, &tree->notes, buffer_text(&out));
    if (step->plan->kind != PLAN_JOIN) return;
    const JoinTerms *terms = &step->join.terms;
    for (uint32_t side = 0; terms->keys.count && side < 2; side++) {
        out = (Buffer){arena};
        print_list(&out, arena_printf(arena, "%s keys [%u]: [", side ? "Right" : "Left", terms->keys.count),
                   side_keys(arena, terms, side), "]");
        list_push(arena, &tree->notes, buffer_text(&out));
    }
    list_push(arena, &tree->notes, arena_printf(arena, JOIN_TYPE_LABEL " %s", join_type_name(step->plan->join_type)));
    ExprList rest = other_condition(arena, terms);
    out = (Buffer){arena};
    print_list(&out, "Join condition: ", rest, rest.count ? "" : "None");
    list_push(arena, &tree->notes, buffer_text(&out));
}

typedef struct SubqueryFinder {
    const Explaining *work;
    TextTree *tree;
} SubqueryFinder;

static TextTree *explain(const Explaining *work, Step *step);

static const Expr *add_subquery(void *context, const Expr *expr) {
    const SubqueryFinder *finder = context;
    const Explaining *work = finder->work;
    if (expr->kind != EXPR_SCALAR_SUBQUERY) return expr;
    TextTree *plan = explain(work, step_create(work->query, expr->subquery));
    list_push(work->arena, &finder->tree->children, text_tree_new(work->arena, "Subquery", plan));
    return expr;
}

static TextTree *explain(const Explaining *work, Step *step) {
    Arena *arena = work->arena;
    error_check_stack();
    if (step->replacement) {
        step->replacement->ran = true;
        step->replacement->row_count = step->row_count;
        list_extend(work->query->arena, &step->replacement->subqueries, step->subqueries);
        step->subqueries.count = 0;
        return explain(work, step->replacement);
    }
    const Plan *plan = step->plan;
    if (plan->kind == PLAN_JOIN && !work->measured) step->join.presorted = step_looks_presorted(work->query, step);
    Buffer out = {arena};
    print_node(work, &out, step);
    if (work->with_figures) print_figures(&out, step);
    TextTree *tree = text_tree_new(arena, buffer_text(&out), NULL);
    tree->subject = step;
    if (work->formatted) add_details(arena, step, tree);
    list_each (note, step->metrics.notes) list_push(arena, &tree->notes, *note);
    list_each (subquery, step->subqueries)
        list_push(arena, &tree->children, text_tree_new(arena, "Subquery", explain(work, *subquery)));
    plan_transform_exprs(arena, plan, add_subquery, &(SubqueryFinder){work, tree});
    if (plan->kind == PLAN_STAGE && plan->stage->step)
        list_push(arena, &tree->children, explain(work, plan->stage->step));
    bool reuses = plan->kind == PLAN_SHARED && work->measured && !step->inputs[0];
    for (uint32_t i = 0; !reuses && i < plan->inputs.count; i++) {
        TextTree *input = explain(work, step_input(work->query, step, i));
        list_push(arena, &tree->children, plan->kind == PLAN_JOIN ? above_join_input(work, step, i, input) : input);
    }
    return tree;
}

TextTree *explain_step(Query *query, Arena *arena, Step *step, ExplainDetail detail) {
    bool with_figures = detail == DETAIL_MEASURED;
    return explain(
        &(Explaining){query, arena, with_figures || detail == DETAIL_AS_RUN, with_figures, detail == DETAIL_FORMATTED},
        step);
}
