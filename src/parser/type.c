/* Data types and lists of fields. */
#include "format/metadata.h"
#include "parser/grammar.h"

static const struct {
    const char *phrase;
    TypeId id;
} plain_types[] = {
    {"INT|INTEGER", TYPE_INT},
    {"BIGINT|LONG", TYPE_LONG},
    {"DOUBLE", TYPE_DOUBLE},
    {"BOOLEAN", TYPE_BOOLEAN},
    {"DATE", TYPE_DATE},
    {"TIMESTAMP WITHOUT TIME ZONE", TYPE_TIMESTAMP_NTZ},
    {"TIMESTAMP|TIMESTAMP_LTZ", TYPE_TIMESTAMP},
    {"TIMESTAMP_NTZ", TYPE_TIMESTAMP_NTZ},
    {"FLOAT|REAL", TYPE_FLOAT},
    {"SMALLINT|SHORT", TYPE_SHORT},
    {"TINYINT|BYTE", TYPE_BYTE},
    {"BINARY", TYPE_BINARY},
    {"VOID", TYPE_NULL},
};

static const Type *read_decimal(Parser *parser, const Token *start) {
    if (!take(parser, "(")) return type_of(TYPE_DECIMAL);
    int64_t precision = read_integer(parser), scale = take(parser, ",") ? read_integer(parser) : 0;
    expect(parser, ")");
    if (precision > DECIMAL_MAX_PRECISION)
        parser_raise(parser, start, "DECIMAL_PRECISION_EXCEEDS_MAX_PRECISION",
                     "Decimal precision %lld exceeds max precision %d.", (long long)precision, DECIMAL_MAX_PRECISION);
    if (precision < 1 || scale < 0 || scale > precision)
        parser_raise(parser, start, "UNSUPPORTED_DATATYPE",
                     "A decimal needs a precision of at least 1, and a scale from 0 to its precision.");
    return type_decimal(parser->arena, (uint32_t)precision, (uint32_t)scale);
}

static const Type *read_string_type(Parser *parser, const Token *start) {
    if (!token_match(start, "STRING")) {
        if (!take(parser, "("))
            parser_raise(parser, start, "DATATYPE_MISSING_SIZE", "This type needs a length, as in VARCHAR(10).");
        read_integer(parser);
        expect(parser, ")");
    }
    if (take(parser, "COLLATE") && !take(parser, "UTF8_BINARY"))
        parser_refuse(parser, "collations other than UTF8_BINARY");
    return type_of(TYPE_STRING);
}

static const Type *read_nested_type(Parser *parser, const Token *start) {
    Arena *arena = parser->arena;
    if (token_match(start, "STRUCT") && (take(parser, "<>") || take(parser, "< >")))
        return type_struct(arena, (FieldList){0});
    if (!take(parser, "<"))
        parser_raise(parser, start, "INCOMPLETE_TYPE_DEFINITION", "This type needs its parts, as in ARRAY<INT>.");
    parser_enter(parser);
    const Type *type = NULL;
    if (token_match(start, "STRUCT")) {
        type = type_struct(arena, read_fields(parser));
    } else if (token_match(start, "ARRAY")) {
        type = type_array(arena, read_type(parser), true);
    } else {
        const Type *key = read_type(parser);
        expect(parser, ",");
        type = type_map(arena, key, read_type(parser), true);
    }
    parser_leave(parser);
    expect(parser, ">");
    return type;
}

const Type *read_type(Parser *parser) {
    const Token *start = parser->token;
    for (size_t i = 0; i < ARRAY_COUNT(plain_types); i++)
        if (take(parser, plain_types[i].phrase)) return type_of(plain_types[i].id);
    if (take(parser, "STRING|VARCHAR|CHAR|CHARACTER")) return read_string_type(parser, start);
    if (take(parser, "DECIMAL|DEC|NUMERIC")) return read_decimal(parser, start);
    if (take(parser, "ARRAY|MAP|STRUCT")) return read_nested_type(parser, start);
    if (take(parser, "INTERVAL"))
        return next_is(parser, "YEAR|MONTH|DAY|HOUR|MINUTE|SECOND") ? read_interval_type(parser)
                                                                    : type_of(TYPE_INTERVAL);
    if (!token_is_name(start)) parser_fail(parser, "a type");
    parser_raise(parser, start, "UNSUPPORTED_DATATYPE", "Unsupported data type \"%s\".", read_name(parser));
}

FieldList read_fields(Parser *parser) {
    FieldList fields = {0};
    do {
        Field field = {.name = read_name(parser)};
        take(parser, ":");
        field.type = read_type(parser);
        field.nullable = !take(parser, "NOT NULL");
        if (take(parser, "COMMENT")) field.metadata = metadata_of_comment(parser->arena, read_string(parser));
        list_push(parser->arena, &fields, field);
    } while (take(parser, ","));
    return fields;
}

const Type *parse_type_or_schema(Arena *arena, const char *text) {
    Parser parser = parser_start(arena, NULL, sql_text(text));
    const Token *second = token_ahead(&parser, 1);
    bool is_schema = (token_is_name(second) || token_match(second, ":")) && !token_match(second, "COLLATE|WITHOUT") &&
                     !next_is(&parser, "INTERVAL YEAR|MONTH|DAY|HOUR|MINUTE|SECOND");
    const Type *type = is_schema ? type_struct(arena, read_fields(&parser)) : read_type(&parser);
    parser_finish(&parser);
    return type;
}
