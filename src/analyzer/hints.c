/* Hints. A join hint marks the relations that it names, and the mark travels up to the nearest join. As in Spark, a
 * hint that is unknown or names nothing has no effect. */
#include <strings.h>

#include "analyzer/resolve.h"

/* A join hint that is looking for the relations it names. */
typedef struct Hint {
    JoinHint effect;
    AstList names;
    bool any_name;
    bool *matched;
    const struct Hint *outer;
} Hint;

static JoinHint join_hint(const char *name) {
    static const struct {
        const char *name;
        JoinStrategy strategy;
    } strategies[] = {{"broadcast", JOIN_BROADCAST},       {"broadcastjoin", JOIN_BROADCAST},
                      {"mapjoin", JOIN_BROADCAST},         {"merge", JOIN_MERGE},
                      {"shuffle_merge", JOIN_MERGE},       {"mergejoin", JOIN_MERGE},
                      {"shuffle_hash", JOIN_SHUFFLE_HASH}, {"shuffle_replicate_nl", JOIN_NESTED_LOOP}};
    for (uint32_t i = 0; i < ARRAY_COUNT(strategies); i++)
        if (!strcasecmp(name, strategies[i].name)) return (JoinHint){strategies[i].strategy};
    return (JoinHint){JOIN_AUTO, !strcasecmp(name, "skew")};
}

/* Of two strategies for one relation, the outer hint's wins. */
static void mark(Resolved *resolved, JoinHint effect) {
    if (effect.strategy != JOIN_AUTO) resolved->hint.strategy = effect.strategy;
    resolved->hint.skewed |= effect.skewed;
}

/* An argument that is a name or a string, as a column; NULL for any other. */
static const Ast *as_name(Arena *arena, const Ast *ast) {
    if (ast->kind == AST_COLUMN) return ast;
    const char *text = ast_literal_text(arena, ast);
    return text ? ast_column(arena, ast->position, text) : NULL;
}

static bool hint_names(const Analyzer *analyzer, const Hint *hint, NameList name) {
    list_each (argument, hint->names) {
        const Ast *named = as_name(analyzer->arena, *argument);
        if (named && names_match(analyzer, named->parts.items[named->parts.count - 1], name.items[name.count - 1]))
            return true;
    }
    return hint->any_name;
}

void hints_apply(const Analyzer *analyzer, NameList name, Resolved *resolved) {
    for (const Hint *hint = analyzer->hints; hint; hint = hint->outer) {
        if (!hint_names(analyzer, hint, name)) continue;
        mark(resolved, hint->effect);
        *hint->matched = true;
    }
}

/* SKEW names one relation and then its columns and values. On a DataFrame it names only columns, or nothing. */
static Resolved *resolve_join_hint(const Analyzer *analyzer, const Relation *relation, JoinHint effect) {
    bool matched = false;
    AstList names = relation->exprs;
    if (effect.skewed) names.count = MIN(names.count, 1);
    Hint hint = {effect, names, effect.skewed && !names.count, &matched, analyzer->hints};
    Analyzer inner = *analyzer;
    inner.hints = &hint;
    const Resolved *input = resolve_input(&inner, relation);
    Resolved *resolved = resolved_over(analyzer, input, input->plan);
    if (!names.count || (effect.skewed && !matched)) mark(resolved, effect);
    return resolved;
}

static const Ast *as_sort_key(Arena *arena, const Ast *argument, const Ast *name) {
    Ast *key = ast_new(arena, AST_SORT_KEY, argument->position, ASTS(arena, name));
    key->descending = argument->descending;
    key->nulls_first = argument->kind != AST_SORT_KEY || argument->nulls_first;
    return key;
}

static Resolved *resolve_partition_hint(const Analyzer *analyzer, const Relation *hint, const Resolved *input) {
    int64_t count = 0;
    AstList keys = {0};
    list_each (argument, hint->exprs) {
        const Expr *literal = (*argument)->literal;
        const Ast *key =
            as_name(analyzer->arena, (*argument)->kind == AST_SORT_KEY ? (*argument)->args.items[0] : *argument);
        if (argument == hint->exprs.items && literal && type_is_integral(literal->type) && !literal->nullable) {
            count = vector_int_at(literal->value, 0);
            if (count < 1 || count > INT32_MAX)
                error_raise("INVALID_HINT_PARAMETER", "The number of partitions of the %s hint must be a positive INT.",
                            hint->name);
        } else if (key && strcasecmp(hint->name, "coalesce") != 0) {
            bool by_range = strcasecmp(hint->name, "repartition_by_range") == 0;
            list_push(analyzer->arena, &keys, by_range ? as_sort_key(analyzer->arena, *argument, key) : key);
        } else {
            error_raise("INVALID_HINT_PARAMETER", "The %s hint takes a number of partitions%s.", hint->name,
                        strcasecmp(hint->name, "coalesce") ? ", columns, or both" : "");
        }
    }
    return resolve_repartition(analyzer, input, keys, count);
}

Resolved *resolve_hint(const Analyzer *analyzer, const Relation *hint) {
    JoinHint effect = join_hint(hint->name);
    if (effect.strategy != JOIN_AUTO || effect.skewed) return resolve_join_hint(analyzer, hint, effect);
    const Resolved *input = resolve_input(analyzer, hint);
    if (NAME_IS(hint->name, "coalesce", "repartition", "repartition_by_range", "rebalance"))
        return resolve_partition_hint(analyzer, hint, input);
    return resolved_over(analyzer, input, input->plan);
}
