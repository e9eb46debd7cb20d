/* What a column's name means. In order: a lambda's variable; the input and whatever else the clause sees (NameRule);
 * a function that needs no brackets; a column of an outer query. */
#include <ctype.h>
#include <stdlib.h>
#include <strings.h>
#include <utf8proc.h>

#include "analyzer/resolve.h"
#include "base/buffer.h"

enum { WIDE_COUNT = 64 };

static int32_t next_folded(const char **text) {
    int32_t point;
    utf8proc_ssize_t length = utf8proc_iterate((const uint8_t *)*text, -1, &point);
    if (length < 0) return -(int32_t)(uint8_t) * (*text)++;
    *text += length;
    return utf8proc_tolower(point);
}

bool names_match(const Analyzer *analyzer, const char *a, const char *b) {
    if (analyzer->query->settings->case_sensitive) return strcmp(a, b) == 0;
    while (*a && *b) {
        if ((*a | *b) & 0x80) {
            if (next_folded(&a) != next_folded(&b)) return false;
        } else if (tolower(*a++) != tolower(*b++)) {
            return false;
        }
    }
    return *a == *b;
}

bool name_is_one_of(const char *name, const char *const *names) {
    for (; *names; names++)
        if (!strcasecmp(name, *names)) return true;
    return false;
}

const char *name_quoted(Arena *arena, NameList parts) {
    Buffer out = {arena};
    list_each (part, parts) {
        buffer_puts(&out, part == parts.items ? "`" : ".`");
        for (const char *byte = *part; *byte; byte++)
            buffer_append(&out, *byte == '`' ? "``" : byte, 1 + (*byte == '`'));
        buffer_putc(&out, '`');
    }
    return buffer_text(&out);
}

NameList name_of(Arena *arena, const char *name) {
    return (NameList){arena_copy(arena, (const void *)&name, sizeof name), 1, 1};
}

static const char *attribute_quoted(Arena *arena, const Attribute *attribute, bool qualified) {
    NameList parts = {0};
    if (qualified) list_extend(arena, &parts, attribute->qualifier);
    list_push(arena, &parts, attribute->column.name);
    return name_quoted(arena, parts);
}

static bool same_qualifier(NameList a, NameList b) {
    return a.count == b.count && (!a.count || !strcmp(a.items[a.count - 1], b.items[b.count - 1]));
}

void fail_unresolved(const Analyzer *analyzer, AttributeList candidates, const Ast *column) {
    Arena *arena = analyzer->arena;
    const char *name = name_quoted(arena, column->parts);
    if (!candidates.count)
        analyzer_fail(analyzer, column->position, "UNRESOLVED_COLUMN.WITHOUT_SUGGESTION",
                      "A column, variable, or function parameter with name %s cannot be resolved.", name);
    bool qualified = column->parts.count > 1;
    list_each (candidate, candidates) qualified |= !same_qualifier(candidate->qualifier, candidates.items[0].qualifier);
    NameList names = {0};
    list_each (candidate, candidates)
        if (!candidate->hidden) list_push(arena, &names, attribute_quoted(arena, candidate, qualified));
    analyzer_fail(analyzer, column->position, "UNRESOLVED_COLUMN.WITH_SUGGESTION",
                  "A column, variable, or function parameter with name %s cannot be resolved. Did you mean one of the "
                  "following? %s.",
                  name, names_suggest(arena, names, name));
}

/* Whether the first part_count parts are the attribute's name after the end of its qualifier. */
static bool attribute_has_name(const Analyzer *analyzer, const Attribute *attribute, NameList parts,
                               uint32_t part_count) {
    NameList qualifier = attribute->qualifier;
    if (qualifier.count + 1 < part_count || !names_match(analyzer, attribute->column.name, parts.items[part_count - 1]))
        return false;
    for (uint32_t i = 0; i + 1 < part_count; i++)
        if (!names_match(analyzer, qualifier.items[qualifier.count + 1 - part_count + i], parts.items[i])) return false;
    return true;
}

const Attribute *attributes_find(AttributeList attributes, ColumnId id) {
    /* Ids are mostly consecutive. */
    uint32_t guess = attributes.count ? id - attributes.items[0].column.id : 0;
    if (guess >= WIDE_COUNT && guess < attributes.count && attributes.items[guess].column.id == id)
        return &attributes.items[guess];
    list_each (attribute, attributes)
        if (attribute->column.id == id) return attribute;
    return NULL;
}

/* NULL for a list that is short, or that has not been searched often yet. */
static const NameIndex *index_of(const Analyzer *analyzer, AttributeList attributes) {
    enum { SEARCHES_WORTH_AN_INDEX = 16 };
    Analysis *analysis = analyzer->analysis;
    if (attributes.count < WIDE_COUNT) return NULL;
    for (IndexedNames *known = analysis->indexed; known < analysis->indexed + ARRAY_COUNT(analysis->indexed); known++) {
        if (known->attributes != attributes.items || known->count != attributes.count) continue;
        if (++known->search_count == SEARCHES_WORTH_AN_INDEX)
            known->index =
                name_index_create(analyzer->arena, &attributes.items->column.name, sizeof(Attribute), attributes.count);
        return known->index;
    }
    analysis->indexed[analysis->next_indexed++ % ARRAY_COUNT(analysis->indexed)] =
        (IndexedNames){attributes.items, attributes.count};
    return NULL;
}

static Match match_parts(const Analyzer *analyzer, AttributeList attributes, const Ast *column, uint32_t part_count,
                         bool hidden) {
    Arena *arena = analyzer->arena;
    const Attribute *found = NULL;
    const NameIndex *index = index_of(analyzer, attributes);
    for (uint32_t i = name_index_first(index, column->parts.items[part_count - 1]); i < attributes.count;
         i = name_index_next(index, i)) {
        const Attribute *attribute = &attributes.items[i];
        if (attribute->hidden != hidden || !attribute_has_name(analyzer, attribute, column->parts, part_count))
            continue;
        if (hidden && part_count == 1 && !attribute->is_time_window) continue;
        if (found && found->column.id != attribute->column.id)
            analyzer_fail(analyzer, column->position, "AMBIGUOUS_REFERENCE",
                          "Reference %s is ambiguous, could be: [%s, %s].",
                          name_quoted(arena, (NameList){column->parts.items, part_count}),
                          attribute_quoted(arena, found, true), attribute_quoted(arena, attribute, true));
        found = attribute;
    }
    return found ? (Match){expr_column(arena, found->column), part_count, found->qualifier} : (Match){0};
}

Match attributes_match(const Analyzer *analyzer, AttributeList attributes, const Ast *column) {
    if (column->id) {
        const Attribute *attribute = attributes_find(attributes, column->id);
        return attribute ? (Match){expr_column(analyzer->arena, attribute->column), 1, attribute->qualifier}
                         : (Match){0};
    }
    Match match = {0};
    for (uint32_t count = column->parts.count; count > 0 && !match.expr; count--)
        match = match_parts(analyzer, attributes, column, count, false);
    for (uint32_t count = column->parts.count; count > 0 && !match.expr; count--)
        match = match_parts(analyzer, attributes, column, count, true);
    return match;
}

static Item *find_item(const Scope *scope, const Ast *column) {
    const Analyzer *analyzer = scope->analyzer;
    const char *name = column->parts.items[0];
    Item *found = NULL;
    list_each (item, *scope->items) {
        if (!(item->is_alias || scope->rule != NAMES_SELECT) || !names_match(analyzer, item->column.name, name))
            continue;
        if (found && scope->rule == NAMES_SELECT)
            analyzer_fail(analyzer, column->position, "AMBIGUOUS_LATERAL_COLUMN_ALIAS",
                          "Lateral column alias `%s` is ambiguous: more than one earlier item has that name.", name);
        if (found && scope->rule == NAMES_HAVING && !expr_equal(found->expr, item->expr))
            analyzer_fail(analyzer, column->position, "AMBIGUOUS_REFERENCE",
                          "Reference `%s` is ambiguous, could be: [`%s`, `%s`].", name, name, name);
        if (!found) found = item;
    }
    return found;
}

static Match match_item(const Scope *scope, const Ast *column) {
    Item *item = find_item(scope, column);
    if (!item) return (Match){0};
    if (scope->in_aggregate || scope->in_window)
        analyzer_fail(scope->analyzer, column->position,
                      scope->in_aggregate ? "UNSUPPORTED_FEATURE.LATERAL_COLUMN_ALIAS_IN_AGGREGATE_FUNC"
                                          : "UNSUPPORTED_FEATURE.LATERAL_COLUMN_ALIAS_IN_WINDOW",
                      "The feature is not supported: Referencing the lateral column alias `%s` in %s function.",
                      item->column.name, scope->in_aggregate ? "an aggregate" : "a window");
    if (scope->rule == NAMES_GROUP_BY || item->is_reference) return (Match){item->expr, 1};
    item->is_read = true;
    return (Match){expr_column(scope->analyzer->arena, item->column), 1};
}

/* Outside aggregates, the input of a grouping offers only the columns that its keys read. */
static Match match_key(const Scope *scope, const Grouping *grouping, const Ast *column) {
    Match match = attributes_match(scope->analyzer, grouping->input->attributes, column);
    return match.expr && (scope->in_aggregate || grouping_keys_read(grouping, match.expr)) ? match : (Match){0};
}

static Match match_having(const Scope *scope, const Ast *column) {
    if (scope->in_aggregate) return match_key(scope, scope->grouping, column);
    Match match = scope->second_try ? match_item(scope, column) : (Match){0};
    if (!match.expr) match = match_key(scope, scope->grouping, column);
    return match.expr ? match : match_item(scope, column);
}

static Match match_below(const Scope *scope, const Ast *column) {
    Match match = {0};
    if (scope->grouping && (scope->in_aggregate || scope->second_try))
        match = match_key(scope, scope->grouping, column);
    if (scope->grouping && scope->in_aggregate) return match;
    for (const Resolved *level = scope->input; level && !match.expr; level = level->below) {
        match = attributes_match(scope->analyzer, level->attributes, column);
        if (level->grouping) return match.expr ? match : match_key(scope, level->grouping, column);
    }
    return match;
}

static Match match_local(const Scope *scope, const Ast *column) {
    if (scope->rule == NAMES_HAVING) return match_having(scope, column);
    if (scope->rule == NAMES_BELOW) return match_below(scope, column);
    Match match = attributes_match(scope->analyzer, scope->input->attributes, column);
    return match.expr || scope->rule == NAMES_INPUT ? match : match_item(scope, column);
}

Match scope_match(const Scope *scope, const Ast *column) {
    if (column->plan_id) return lineage_match(scope, column);
    Match match = {0};
    for (const Variable *variable = scope->variables; variable && !match.expr; variable = variable->next)
        if (names_match(scope->analyzer, variable->column.name, column->parts.items[0]))
            match = (Match){expr_column(scope->analyzer->arena, variable->column), 1, .is_variable = true};
    if (!match.expr) match = match_local(scope, column);
    for (const Scope *outer = scope->analyzer->outer; outer && !match.expr; outer = outer->analyzer->outer) {
        Scope place = *outer;
        place.in_aggregate |= scope->in_aggregate && outer->rule == NAMES_HAVING;
        match = match_local(&place, column);
    }
    return match;
}

/* The function that a name without brackets calls, or NULL. */
static const char *bare_function(const Ast *column) {
    static const char *const names[][2] = {{"current_date", "current_date"}, {"current_timestamp", "current_timestamp"},
                                           {"current_user", "current_user"}, {"user", "current_user"},
                                           {"session_user", "current_user"}, {"grouping__id", "grouping_id"}};
    for (uint32_t i = 0; i < ARRAY_COUNT(names) && column->parts.count == 1; i++)
        if (!strcasecmp(column->parts.items[0], names[i][0])) return names[i][1];
    return NULL;
}

static AttributeList scope_candidates(const Scope *scope) {
    if (scope->rule == NAMES_BELOW && scope->in_aggregate && scope->grouping) return scope->grouping->input->attributes;
    if (scope->rule != NAMES_HAVING || scope->in_aggregate) return scope->input->attributes;
    AttributeList candidates = {0};
    list_each (item, *scope->items)
        list_push(scope->analyzer->arena, &candidates, (Attribute){item->column, item->qualifier});
    return candidates;
}

const Expr *resolve_column(const Scope *scope, const Ast *column) {
    const Analyzer *analyzer = scope->analyzer;
    Match match = scope_match(scope, column);
    if (!match.expr && column->plan_id) fail_foreign(analyzer, column);
    if (!match.expr && bare_function(column))
        return resolve_call(scope, ast_call(analyzer->arena, column->position, bare_function(column), (AstList){0}));
    if (!match.expr) fail_unresolved(analyzer, scope_candidates(scope), column);
    const Expr *expr = match.expr;
    for (uint32_t i = match.part_count; i < column->parts.count; i++)
        expr = resolve_field(analyzer, expr, column->parts.items[i]);
    return expr;
}
