/* Resolves calls by reading the signature text that func/func.h describes. Text is parsed anew at each call: that
 * takes less than a microsecond, and the tables stay constant. */
#include <ctype.h>
#include <stdlib.h>

#include "eval/eval.h"
#include "func/coercion.h"
#include "types/decimal.h"

enum { VARIABLE_COUNT = 26 };

typedef enum PatternKind {
    PATTERN_EXACT,
    PATTERN_ANY,
    PATTERN_NUMERIC,
    PATTERN_INTEGRAL,
    PATTERN_KIND,     /* Any type with the id of `type`, which stands in for a NULL. */
    PATTERN_VARIABLE, /* One capital letter. */
    PATTERN_ARGUMENT, /* $1 */
    PATTERN_NESTED,
} PatternKind;

typedef struct Pattern {
    PatternKind kind;
    const Type *type;
    TypeId nested_id;
    uint32_t index; /* Of the variable or argument. */
    LIST(struct Pattern *) fields;
    const char *name; /* As a field of a struct. */
} Pattern;

typedef struct Parameter {
    const Pattern *pattern;
    const char *text; /* The pattern as written. */
    const char *fallback;
    bool optional, repeats;
} Parameter;

typedef struct Overload {
    LIST(Parameter) parameters;
    const Pattern *result;
    uint32_t least, most;
} Overload;
typedef LIST(Overload) OverloadList;

typedef struct Reader {
    Arena *arena;
    const char *next;
} Reader;

/* One attempt to fit arguments to an overload. */
typedef struct Match {
    Query *query;
    bool casts; /* Whether implicit casts are allowed. */
    const Type *variables[VARIABLE_COUNT];
    bool variables_clash;
    bool has_nested; /* Elements are never cast to or from text to make them meet. */
} Match;

static bool skip(Reader *reader, const char *token) {
    while (*reader->next == ' ') reader->next++;
    size_t length = strlen(token);
    if (strncmp(reader->next, token, length) != 0) return false;
    if (isalpha((unsigned char)token[length - 1]) &&
        (isalnum((unsigned char)reader->next[length]) || reader->next[length] == '_'))
        return false;
    reader->next += length;
    return true;
}

static void expect(Reader *reader, const char *token) {
    if (!skip(reader, token)) error_raise("INTERNAL_ERROR", "A signature lacks %s before `%s`.", token, reader->next);
}

static const char *read_name(Reader *reader) {
    reader->next += strspn(reader->next, " ");
    size_t length = strcspn(reader->next, " :");
    reader->next += length;
    return arena_strndup(reader->arena, reader->next - length, length);
}

static uint32_t read_number(Reader *reader) {
    char *end = NULL;
    unsigned long number = strtoul(reader->next, &end, 10);
    reader->next = end;
    return (uint32_t)number;
}

static Pattern *read_pattern(Reader *reader);

static void read_fields(Reader *reader, Pattern *pattern, TypeId id) {
    *pattern = (Pattern){.kind = PATTERN_NESTED, .nested_id = id};
    if (!skip(reader, "<")) return;
    do {
        const char *name = id == TYPE_STRUCT ? read_name(reader) : NULL;
        skip(reader, ":");
        Pattern *field = read_pattern(reader);
        field->name = name;
        list_push(reader->arena, &pattern->fields, field);
    } while (skip(reader, ","));
    expect(reader, ">");
}

static bool read_keyword(Reader *reader, Pattern *pattern) {
    static const struct {
        const char *word;
        PatternKind kind;
        TypeId id;
    } keywords[] = {
        {"STRING", PATTERN_EXACT, TYPE_STRING},
        {"INT", PATTERN_EXACT, TYPE_INT},
        {"BIGINT", PATTERN_EXACT, TYPE_LONG},
        {"DOUBLE", PATTERN_EXACT, TYPE_DOUBLE},
        {"BOOLEAN", PATTERN_EXACT, TYPE_BOOLEAN},
        {"DATE", PATTERN_EXACT, TYPE_DATE},
        {"TIMESTAMP", PATTERN_EXACT, TYPE_TIMESTAMP},
        {"TIMESTAMP_NTZ", PATTERN_EXACT, TYPE_TIMESTAMP_NTZ},
        {"BINARY", PATTERN_EXACT, TYPE_BINARY},
        {"TINYINT", PATTERN_EXACT, TYPE_BYTE},
        {"SMALLINT", PATTERN_EXACT, TYPE_SHORT},
        {"FLOAT", PATTERN_EXACT, TYPE_FLOAT},
        {"VOID", PATTERN_EXACT, TYPE_NULL},
        {"INTERVAL YEAR TO MONTH", PATTERN_KIND, TYPE_YEAR_MONTH},
        {"INTERVAL DAY TO SECOND", PATTERN_KIND, TYPE_DAY_TIME},
        {"INTERVAL", PATTERN_EXACT, TYPE_INTERVAL},
        {"DECIMAL", PATTERN_KIND, TYPE_DECIMAL},
        {"ANY", PATTERN_ANY, TYPE_NULL},
        {"NUMERIC", PATTERN_NUMERIC, TYPE_DOUBLE},
        {"INTEGRAL", PATTERN_INTEGRAL, TYPE_INT},
    };
    for (size_t i = 0; i < ARRAY_COUNT(keywords); i++) {
        if (!skip(reader, keywords[i].word)) continue;
        *pattern = (Pattern){.kind = keywords[i].kind, .type = type_of(keywords[i].id)};
        return true;
    }
    return false;
}

static Pattern *read_pattern(Reader *reader) {
    Pattern *pattern = arena_new(reader->arena, Pattern);
    if (skip(reader, "DECIMAL(")) {
        uint32_t precision = read_number(reader);
        expect(reader, ",");
        pattern->type = type_decimal(reader->arena, precision, read_number(reader));
        expect(reader, ")");
    } else if (skip(reader, "ARRAY")) {
        read_fields(reader, pattern, TYPE_ARRAY);
    } else if (skip(reader, "MAP")) {
        read_fields(reader, pattern, TYPE_MAP);
    } else if (skip(reader, "STRUCT")) {
        read_fields(reader, pattern, TYPE_STRUCT);
    } else if (skip(reader, "$")) {
        *pattern = (Pattern){.kind = PATTERN_ARGUMENT, .index = read_number(reader) - 1};
    } else if (!read_keyword(reader, pattern)) {
        if (!isupper((unsigned char)reader->next[0]) || isalpha((unsigned char)reader->next[1])) expect(reader, "type");
        *pattern = (Pattern){.kind = PATTERN_VARIABLE, .index = (uint32_t)(*reader->next++ - 'A')};
    }
    return pattern;
}

static Parameter read_parameter(Reader *reader) {
    read_name(reader);
    const char *start = reader->next + 1;
    Parameter parameter = {.pattern = read_pattern(reader)};
    parameter.text = arena_strndup(reader->arena, start, (size_t)(reader->next - start));
    parameter.repeats = skip(reader, "...");
    parameter.optional = parameter.repeats || skip(reader, "?");
    if (skip(reader, "= ")) {
        const char *text = reader->next;
        size_t length = *text == '\'' ? strcspn(text + 1, "'") + 2 : strcspn(text, ",)");
        parameter.fallback = arena_strndup(reader->arena, text, length);
        parameter.optional = true;
        reader->next += length;
    }
    return parameter;
}

static OverloadList read_signature(Arena *arena, const char *signature) {
    Reader reader = {arena, signature};
    OverloadList overloads = {0};
    do {
        Overload overload = {0};
        expect(&reader, "(");
        while (!skip(&reader, ")")) {
            Parameter parameter = read_parameter(&reader);
            list_push(arena, &overload.parameters, parameter);
            overload.least += !parameter.optional;
            overload.most = parameter.repeats ? UINT32_MAX : overload.parameters.count;
            skip(&reader, ",");
        }
        expect(&reader, "->");
        overload.result = read_pattern(&reader);
        list_push(arena, &overloads, overload);
    } while (skip(&reader, "|"));
    return overloads;
}

static bool bind_variable(Match *match, uint32_t index, const Type *type) {
    const Type **bound = &match->variables[index];
    *bound =
        *bound ? (match->has_nested ? func_common_type_strict : func_common_type)(match->query, *bound, type) : type;
    match->variables_clash |= !*bound;
    return *bound;
}

static bool accepts(Match *match, const Pattern *pattern, const Type *type) {
    bool flexible = match->casts && (type->id == TYPE_NULL || type->id == TYPE_STRING);
    switch (pattern->kind) {
    case PATTERN_EXACT:
        return match->casts ? func_can_cast_implicitly(match->query, type, pattern->type)
                            : type_equal(type, pattern->type);
    case PATTERN_NUMERIC: return type_is_numeric(type) || flexible;
    case PATTERN_INTEGRAL: return type_is_integral(type) || (match->casts && type->id == TYPE_NULL);
    case PATTERN_KIND:
        return type->id == pattern->type->id ||
               (match->casts && func_can_cast_implicitly(match->query, type, pattern->type));
    case PATTERN_VARIABLE: return bind_variable(match, pattern->index, type);
    case PATTERN_NESTED:
        match->has_nested = true;
        if (type->id == TYPE_NULL) return match->casts;
        if (type->id != pattern->nested_id || pattern->fields.count > type->fields.count) return false;
        for (uint32_t i = 0; i < pattern->fields.count; i++)
            if (!accepts(match, pattern->fields.items[i], type->fields.items[i].type)) return false;
        return true;
    default: return true;
    }
}

static const Type *instantiate(const Match *match, const Pattern *pattern, const Type *given);

static const Type *instantiate_nested(const Match *match, const Pattern *pattern, const Type *given) {
    Arena *arena = match->query->arena;
    const Type *void_type = type_of(TYPE_NULL);
    bool shaped = given->id == pattern->nested_id;
    if (shaped && !pattern->fields.count) return given;
    FieldList fields = {0};
    for (uint32_t i = 0; i < pattern->fields.count; i++) {
        Field field = shaped ? given->fields.items[i] : (Field){pattern->fields.items[i]->name, void_type, true};
        field.type = instantiate(match, pattern->fields.items[i], field.type);
        list_push(arena, &fields, field);
    }
    if (pattern->nested_id == TYPE_STRUCT) return type_struct(arena, fields);
    Field unknown = {NULL, void_type, true}, last = fields.count ? fields.items[fields.count - 1] : unknown;
    if (pattern->nested_id == TYPE_ARRAY) return type_array(arena, last.type, last.nullable);
    return type_map(arena, fields.count ? fields.items[0].type : void_type, last.type, last.nullable);
}

/* The type that a value of type `given` takes under the pattern. */
static const Type *instantiate(const Match *match, const Pattern *pattern, const Type *given) {
    switch (pattern->kind) {
    case PATTERN_ANY: return given;
    case PATTERN_NUMERIC:
    case PATTERN_INTEGRAL: return type_is_numeric(given) ? given : pattern->type;
    case PATTERN_KIND:
        if (pattern->type->id == TYPE_DECIMAL) return decimal_type_for(match->query->arena, given);
        return given->id == pattern->type->id ? given : pattern->type;
    case PATTERN_VARIABLE: return match->variables[pattern->index] ? match->variables[pattern->index] : given;
    case PATTERN_NESTED: return instantiate_nested(match, pattern, given);
    default: return pattern->type;
    }
}

static const Parameter *parameter_at(const Overload *overload, uint32_t index) {
    return &overload->parameters.items[MIN(index, overload->parameters.count - 1)];
}

/* How many of the arguments fit, counted from the first. */
static uint32_t count_fitting(Match *match, const Overload *overload, ExprList args) {
    uint32_t index = 0;
    while (index < args.count && accepts(match, parameter_at(overload, index)->pattern, args.items[index]->type))
        index++;
    return index;
}

static const Expr *default_value(Query *query, const char *text, const Type *type) {
    Arena *arena = query->arena;
    if (strcmp(text, "NULL") == 0) return expr_null(arena, type);
    bool quoted = *text == '\'';
    const Expr *literal = expr_string(arena, type_of(TYPE_STRING), text + quoted, strlen(text) - (quoted ? 2 : 0));
    return type->id == TYPE_NULL ? literal : eval_constant(query, func_cast(query, literal, type, MODE_ANSI));
}

static Expr *apply_overload(const Match *match, const Function *function, const Overload *overload, ExprList args) {
    Query *query = match->query;
    const Type *void_type = type_of(TYPE_NULL);
    ExprList cast = {0};
    for (uint32_t i = 0; i < MAX(args.count, overload->parameters.count); i++) {
        const Parameter *parameter = parameter_at(overload, i);
        if (i >= args.count && !parameter->fallback) break;
        const Type *type = instantiate(match, parameter->pattern, i < args.count ? args.items[i]->type : void_type);
        list_push(query->arena, &cast,
                  i < args.count ? func_coerce(query, args.items[i], type)
                                 : default_value(query, parameter->fallback, type));
    }
    const Pattern *result = overload->result;
    if (result->kind != PATTERN_ARGUMENT)
        return func_node(query, function, instantiate(match, result, void_type), cast);
    ASSERT(result->index < cast.count);
    return func_node(query, function, cast.items[result->index]->type, cast);
}

static _Noreturn void refuse_count(const Function *function, uint32_t count, uint32_t least, uint32_t most) {
    const char *class_name = "WRONG_NUM_ARGS.WITHOUT_SUGGESTION";
    if (least == most || most == UINT32_MAX)
        error_raise(class_name, "The `%s` requires %s%u parameters but the actual number is %u.", function->name,
                    least == most ? "" : "at least ", least, count);
    error_raise(class_name, "The `%s` requires %u to %u parameters but the actual number is %u.", function->name, least,
                most, count);
}

Expr *func_apply_signature(Query *query, const Function *function, ExprList args) {
    OverloadList overloads = read_signature(query->arena, function->signature);
    const Overload *nearest = NULL;
    uint32_t nearest_fit = 0, least = UINT32_MAX, most = 0;
    bool clash = false;
    for (int casts = 0; casts < 2; casts++) {
        list_each (overload, overloads) {
            least = MIN(least, overload->least);
            most = MAX(most, overload->most);
            if (args.count < overload->least || args.count > overload->most) continue;
            Match match = {query, casts};
            uint32_t fit = count_fitting(&match, overload, args);
            if (fit == args.count) return apply_overload(&match, function, overload, args);
            if (!casts || (nearest && fit <= nearest_fit)) continue;
            nearest = overload;
            nearest_fit = fit;
            clash = match.variables_clash;
        }
    }
    if (!nearest) refuse_count(function, args.count, least, most);
    if (!clash) func_wrong_type(query, function->name, args, nearest_fit, parameter_at(nearest, nearest_fit)->text);
    error_raise(args.items[0]->type->id == TYPE_ARRAY ? "DATATYPE_MISMATCH.ARRAY_FUNCTION_DIFF_TYPES"
                                                      : "DATATYPE_MISMATCH.DATA_DIFF_TYPES",
                "Cannot resolve %s due to data type mismatch: \"%s\" does not go with \"%s\".",
                func_call_text(query, function->name, args), type_sql(query->arena, args.items[nearest_fit]->type),
                type_sql(query->arena, args.items[0]->type));
}

Expr *func_node(Query *query, const Function *function, const Type *type, ExprList args) {
    bool nullable = function->flags & FUNC_NULLABLE;
    list_each (arg, args) nullable |= (*arg)->nullable;
    Expr *call = expr_new(query->arena, function->aggregate ? EXPR_AGGREGATE : EXPR_CALL, type,
                          nullable && !(function->flags & FUNC_NEVER_NULL), args);
    call->function = function;
    call->mode = func_mode(query);
    return call;
}

const Expr *func_argument_as(Query *query, const Function *function, ExprList args, uint32_t index, const Type *type) {
    if (!func_can_cast_implicitly(query, args.items[index]->type, type))
        func_wrong_type(query, function->name, args, index, type_sql(query->arena, type));
    return func_coerce(query, args.items[index], type);
}

void func_check_count(const Function *function, ExprList args, uint32_t least, uint32_t most) {
    if (args.count < least || args.count > most) refuse_count(function, args.count, least, most);
}

const Expr *func_call(Query *query, const char *name, ExprList args) {
    const Function *function = func_find(name);
    if (!function)
        error_raise("UNRESOLVED_ROUTINE", "Cannot resolve routine `%s`: miter has no function of that name.", name);
    return function->resolve ? function->resolve(query, function, args) : func_apply_signature(query, function, args);
}
