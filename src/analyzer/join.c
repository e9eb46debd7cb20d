/* Joins: ON, USING and NATURAL, lateral joins, and lateral views. */
#include "analyzer/resolve.h"

/* Offers the names of both sides, as nullable as the join makes them. */
static Resolved *join_sides(const Analyzer *analyzer, JoinType type, const Resolved *left, const Resolved *right,
                            const Plan *plan) {
    Resolved *joined = arena_new(analyzer->arena, Resolved);
    *joined = (Resolved){plan, .sources = {left, right}};
    for (int side = 0; side < (type <= JOIN_FULL ? 2 : 1); side++) {
        bool padded = type == JOIN_FULL || type == (side ? JOIN_LEFT : JOIN_RIGHT);
        list_each (attribute, joined->sources[side]->attributes) {
            list_push(analyzer->arena, &joined->attributes, *attribute);
            joined->attributes.items[joined->attributes.count - 1].column.nullable |= padded;
        }
    }
    return joined;
}

static const Expr *resolve_on(const Analyzer *analyzer, const Resolved *left, const Resolved *right, const Ast *ast) {
    if (!ast) return NULL;
    const Plan *both = plan_join(analyzer->arena, JOIN_INNER, left->plan, right->plan, NULL);
    const Expr *condition =
        resolve_condition(&(Scope){analyzer, join_sides(analyzer, JOIN_INNER, left, right, both), "JOIN"}, ast);
    if (!expr_is_deterministic(condition))
        error_raise("INVALID_NON_DETERMINISTIC_EXPRESSIONS", "The condition of a join must be deterministic.");
    return condition;
}

/* The place of the first attribute with that name, or -1. */
static int find_key(const Analyzer *analyzer, const Resolved *side, const char *name) {
    for (uint32_t i = 0; i < side->attributes.count; i++) {
        const Attribute *attribute = &side->attributes.items[i];
        if (!attribute->hidden && names_match(analyzer, attribute->column.name, name)) return (int)i;
    }
    return -1;
}

static uint32_t require_key(const Analyzer *analyzer, const Resolved *side, const char *name, const char *side_name) {
    int place = find_key(analyzer, side, name);
    if (place >= 0) return place;
    Arena *arena = analyzer->arena;
    NameList names = {0};
    list_each (attribute, side->attributes)
        if (!attribute->hidden) list_push(arena, &names, name_quoted(arena, name_of(arena, attribute->column.name)));
    const char *quoted = name_quoted(arena, name_of(arena, name));
    error_raise("UNRESOLVED_USING_COLUMN_FOR_JOIN",
                "USING column %s cannot be resolved on the %s side of the join. The %s-side columns: %s.", quoted,
                side_name, side_name, names_suggest(arena, names, quoted));
}

static NameList common_names(const Analyzer *analyzer, const Resolved *left, const Resolved *right) {
    NameList names = {0};
    for (uint32_t i = 0; i < left->attributes.count; i++) {
        const char *name = left->attributes.items[i].column.name;
        if (find_key(analyzer, left, name) == (int)i && find_key(analyzer, right, name) >= 0)
            list_push(analyzer->arena, &names, name);
    }
    return names;
}

/* The places of a key among the attributes of the two sides end to end. */
typedef struct UsingKey {
    uint32_t left, right;
} UsingKey;
typedef LIST(UsingKey) UsingKeyList;

static const Expr *resolve_using(const Analyzer *analyzer, const Resolved *left, const Resolved *right, NameList names,
                                 UsingKeyList *keys) {
    Arena *arena = analyzer->arena;
    ExprList equalities = {0};
    list_each (name, names) {
        uint32_t first = require_key(analyzer, left, *name, "left"),
                 second = require_key(analyzer, right, *name, "right");
        list_push(arena, keys, (UsingKey){first, left->attributes.count + second});
        list_push(arena, &equalities,
                  func_compare(analyzer->query, CMP_EQ, expr_column(arena, left->attributes.items[first].column),
                               expr_column(arena, right->attributes.items[second].column)));
    }
    return expr_and(arena, equalities);
}

static Attribute coalesce_keys(const Analyzer *analyzer, Resolved *joined, Column left, Column right) {
    Arena *arena = analyzer->arena;
    const Expr *either =
        func_call(analyzer->query, "coalesce", EXPRS(arena, expr_column(arena, left), expr_column(arena, right)));
    Column column = column_new(analyzer->query, left.name, either->type, true);
    joined->plan = plan_with_column(arena, joined->plan, either, column);
    return (Attribute){column};
}

/* Each pair of keys becomes one column, which comes first. */
static void merge_keys(const Analyzer *analyzer, JoinType type, Resolved *joined, UsingKeyList keys) {
    AttributeList sides = joined->attributes, merged = {0};
    bool *shown = arena_zeros(analyzer->arena, bool, sides.count);
    list_each (key, keys) {
        uint32_t place = type == JOIN_RIGHT ? key->right : key->left;
        Attribute attribute = sides.items[place];
        attribute.hidden = false;
        if (type == JOIN_FULL)
            attribute = coalesce_keys(analyzer, joined, attribute.column, sides.items[key->right].column);
        list_push(analyzer->arena, &merged, attribute);
        shown[place] = type != JOIN_FULL;
        sides.items[key->left].hidden = true;
        if (key->right < sides.count) sides.items[key->right].hidden = true;
    }
    for (uint32_t i = 0; i < sides.count; i++)
        if (!shown[i]) list_push(analyzer->arena, &merged, sides.items[i]);
    joined->attributes = merged;
}

static Resolved *generate(const Analyzer *analyzer, const Resolved *input, const Ast *call, const Relation *names,
                          bool outer) {
    Generator generator = resolve_generator(&(Scope){analyzer, input, "LATERAL"}, call, names->columns);
    generator.outer |= outer;
    list_each (column, generator.columns) column->nullable |= outer;
    Resolved *resolved = resolved_over(analyzer, input, generator_plan(analyzer->arena, input->plan, generator));
    resolved->below = NULL;
    resolved->grouping = NULL;
    resolved_add_columns(analyzer, resolved, generator.columns, names->name);
    return resolved;
}

Resolved *resolve_lateral_view(const Analyzer *analyzer, const Relation *view) {
    return generate(analyzer, resolve_input(analyzer, view), view->exprs.items[0], view, view->outer);
}

/* LATERAL explode(...) needs no join unless a left join has a condition. NULL for any other join. */
static Resolved *join_generator(const Analyzer *analyzer, const Resolved *left, const Relation *join) {
    const Relation *right = join->inputs.items[1], *names = &(Relation){REL_ALIAS};
    if (right->kind == REL_ALIAS) {
        names = right;
        right = right->inputs.items[0];
    }
    bool outer = join->join_type == JOIN_LEFT;
    if (right->kind != REL_FUNCTION || (outer && join->condition)) return NULL;
    const Ast *call = ast_call(analyzer->arena, right->position, right->name, right->exprs);
    if (!ast_is_generator(analyzer, call)) return NULL;
    Resolved *resolved = generate(analyzer, left, call, names, outer);
    if (!join->condition) return resolved;
    const Expr *condition = resolve_condition(&(Scope){analyzer, resolved, "JOIN"}, join->condition);
    resolved->plan = plan_filter(analyzer->arena, resolved->plan, condition);
    return resolved;
}

static void check_lateral(const Relation *join) {
    if (join->join_type != JOIN_INNER && join->join_type != JOIN_LEFT)
        error_raise("INVALID_LATERAL_JOIN_TYPE", "Only INNER, LEFT OUTER and CROSS joins can be LATERAL.");
    if (join->natural || join->columns.count)
        error_raise("UNSUPPORTED_FEATURE.LATERAL_JOIN_USING",
                    "The feature is not supported: JOIN USING with LATERAL correlation.");
}

static bool reads_columns_of(Arena *arena, const Plan *plan, const Plan *other) {
    ColumnList outer = {0};
    plan_collect_outer_columns(arena, plan, &outer);
    list_each (column, outer)
        if (columns_find(other->output, column->id) >= 0) return true;
    return false;
}

Resolved *resolve_join(const Analyzer *analyzer, const Relation *join) {
    const Resolved *left = resolve_input(analyzer, join);
    Scope left_scope = {analyzer, left, "LATERAL"};
    Analyzer inner = *analyzer;
    if (join->lateral) {
        check_lateral(join);
        Resolved *generated = join_generator(analyzer, left, join);
        if (generated) return generated;
        inner.outer = &left_scope;
    }
    const Resolved *right = resolve_relation(&inner, join->inputs.items[1]);
    analyzer_at(analyzer, join->position);

    UsingKeyList keys = {0};
    NameList names = join->natural ? common_names(analyzer, left, right) : join->columns;
    const Expr *condition = names.count ? resolve_using(analyzer, left, right, names, &keys)
                                        : resolve_on(analyzer, left, right, join->condition);
    Plan *plan = plan_join(analyzer->arena, join->join_type, left->plan, right->plan, condition);
    plan->hints[0] = left->hint;
    plan->hints[1] = right->hint;
    plan->lateral = join->lateral && reads_columns_of(analyzer->arena, right->plan, left->plan);
    Resolved *joined = join_sides(analyzer, join->join_type, left, right, plan);
    if (keys.count) merge_keys(analyzer, join->join_type, joined, keys);
    return joined;
}
