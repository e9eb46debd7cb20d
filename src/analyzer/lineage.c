/* Columns such as df.x, which name the DataFrame that they come from by its plan id.
 *
 * The name is looked up in each place where that DataFrame occurs below. Every occurrence has its own column ids, so a
 * candidate counts only if its id is still offered. Of two, one from a direct input wins; otherwise it is ambiguous. */
#include "analyzer/resolve.h"

typedef struct Search {
    const Analyzer *analyzer;
    const Ast *column;
    bool seen; /* The DataFrame occurs, whether or not its column lasted. */
} Search;

typedef struct Candidate {
    const Resolved *frame; /* NULL if there is none. */
    Match match;
    uint32_t depth;
} Candidate;

static Candidate search_below(Search *search, const Resolved *node);

static Candidate search_side(Search *search, const Resolved *join, uint32_t side) {
    Candidate candidate = search_below(search, join->sources[side]);
    return !candidate.match.expr || attributes_find(join->attributes, candidate.match.expr->column) ? candidate
                                                                                                    : (Candidate){0};
}

static Candidate search_join(Search *search, const Resolved *join) {
    Candidate left = search_side(search, join, 0), right = search_side(search, join, 1);
    if (!left.frame || !right.frame) return left.frame ? left : right;
    if ((left.depth == 0) == (right.depth == 0))
        error_raise("AMBIGUOUS_COLUMN_REFERENCE",
                    "Column %s is ambiguous: the DataFrame that it comes from is on both sides of a join. Give the "
                    "sides names with alias(), and use those: df.alias(\"a\").join(df.alias(\"b\"), col(\"a.id\") > "
                    "col(\"b.id\")).",
                    search->column->kind == AST_STAR ? "*"
                                                     : name_quoted(search->analyzer->arena, search->column->parts));
    return left.depth == 0 ? left : right;
}

static Candidate search_positional(Search *search, const Resolved *node) {
    Candidate candidate = search_below(search, node->sources[0]);
    if (!candidate.match.expr) return candidate.frame ? (Candidate){node} : candidate;
    ItemList items = resolved_items(search->analyzer, node->sources[0]);
    for (uint32_t i = 0; i < items.count; i++) {
        if (items.items[i].column.id != candidate.match.expr->column) continue;
        candidate.match.expr = expr_column(search->analyzer->arena, node->attributes.items[i].column);
        return candidate;
    }
    return (Candidate){0};
}

static Candidate search_below(Search *search, const Resolved *node) {
    error_check_stack();
    uint32_t depth = 0;
    for (; node && node->plan_id != search->column->plan_id && !node->sources[1] && !node->is_positional;
         node = node->sources[0])
        depth++;
    if (!node) return (Candidate){0};
    if (node->plan_id != search->column->plan_id) {
        Candidate candidate = node->is_positional ? search_positional(search, node) : search_join(search, node);
        candidate.depth += depth + 1;
        return candidate;
    }
    search->seen = true;
    if (!search->column->parts.count) return (Candidate){node, .depth = depth};
    Match match = attributes_match(search->analyzer, node->attributes, search->column);
    if (!match.expr) fail_unresolved(search->analyzer, node->attributes, search->column);
    return (Candidate){node, match, depth};
}

/* The column as the scope offers it now, which may be more nullable than it was. */
static const Attribute *find_offered(const Scope *scope, ColumnId id) {
    for (const Resolved *level = scope->input; level; level = scope->rule == NAMES_BELOW ? level->below : NULL) {
        const Attribute *attribute = attributes_find(level->attributes, id);
        if (attribute) return attribute;
        if (level->grouping && scope->rule == NAMES_BELOW)
            return attributes_find(level->grouping->input->attributes, id);
    }
    return NULL;
}

void fail_foreign(const Analyzer *analyzer, const Ast *column) {
    error_raise("CANNOT_RESOLVE_DATAFRAME_COLUMN",
                "Cannot resolve dataframe column %s. It's probably because of illegal references like "
                "`df1.select(df2.col(\"a\"))`.",
                column->parts.count ? name_quoted(analyzer->arena, column->parts) : "*");
}

Match lineage_match(const Scope *scope, const Ast *column) {
    Search search = {scope->analyzer, column};
    for (const Scope *place = scope; place && !search.seen; place = place->analyzer->outer) {
        Match match = search_below(&search, place->input).match;
        const Attribute *offered = match.expr ? find_offered(place, match.expr->column) : NULL;
        if (offered)
            return (Match){expr_column(scope->analyzer->arena, offered->column), match.part_count, offered->qualifier};
    }

    return (Match){0};
}

const Resolved *lineage_find(const Scope *scope, const Ast *star) {
    const Resolved *frame = search_below(&(Search){scope->analyzer, star}, scope->input).frame;
    if (!frame) fail_foreign(scope->analyzer, star);
    return frame;
}
