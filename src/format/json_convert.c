/* Turns tokens into vectors. A nested column first sorts its tokens into one list per child, so that each leaf is a
 * plain loop over one type. */
#include <math.h>

#include "format/json.h"
#include "format/text_type.h"
#include "types/base64.h"
#include "types/time_text.h"

typedef LIST(const JsonToken *) TokenList;

static bool is_missing(const JsonToken *value) {
    return !value || value->kind == JSON_NULL;
}

static void set_null(Arena *arena, Vector *out, uint32_t row) {
    if (!out->nulls) out->nulls = arena_calloc(arena, out->count);
    out->nulls[row] = 1;
    if (out->width) memset((char *)out->values + (size_t)row * out->width, 0, out->width);
}

static bool parse_named_number(Text text, double *value) {
    static const struct {
        const char *name;
        double value;
    } names[] = {{"NaN", NAN},       {"Infinity", INFINITY},   {"+Infinity", INFINITY},
                 {"+INF", INFINITY}, {"-Infinity", -INFINITY}, {"-INF", -INFINITY}};
    for (size_t i = 0; i < ARRAY_COUNT(names); i++) {
        *value = names[i].value;
        if (text_equal(text, (Text){names[i].name, strlen(names[i].name)})) return true;
    }
    return false;
}

static bool convert_floating(const JsonToken *token, uint32_t width, void *out) {
    bool is_number = token->kind == JSON_INTEGER || token->kind == JSON_REAL;
    if (is_number && width == sizeof(double) && plain_double_parse(token->bytes, token->length, out)) return true;
    if (is_number && token->bytes[token->length - 1] != 'F')
        return width == sizeof(float) ? float_parse(token->bytes, token->length, out)
                                      : double_parse(token->bytes, token->length, out);
    double value;
    if (!parse_named_number(json_text(token), &value)) return false;
    if (width == sizeof(float))
        *(float *)out = (float)value;
    else
        *(double *)out = value;
    return true;
}

static bool convert_decimal(Arena *arena, const JsonToken *token, const Type *type, void *out) {
    Text text = json_text(token);
    if (token->kind == JSON_STRING && memchr(text.bytes, ',', text.length)) {
        Buffer plain = {arena};
        for (size_t i = 0; i < text.length; i++)
            if (text.bytes[i] != ',') buffer_putc(&plain, text.bytes[i]);
        text = (Text){buffer_text(&plain), plain.length};
    }
    int128_t value;
    if (!decimal_parse(text.bytes, text.length, type, &value)) return false;
    memcpy(out, &value, type_width(type));
    return true;
}

static bool parse_whole(const JsonToken *token, int64_t *value) {
    PlainNumber number;
    if (token->kind != JSON_INTEGER) return false;
    if (!plain_number_parse(token->bytes, token->length, &number))
        return integer_parse(token->bytes, token->length, value);
    *value = number.unscaled;
    return true;
}

/* A TIMESTAMP may also be a number of seconds. */
static bool parse_time(const JsonOptions *options, const JsonToken *token, TypeId id, int64_t *value) {
    if (token->kind != JSON_STRING)
        return id == TYPE_TIMESTAMP && parse_whole(token, value) &&
               !__builtin_mul_overflow(*value, MICROS_PER_SECOND, value);
    return time_parse_as(id, options->patterns[id - TYPE_DATE], token->bytes, token->length, options->time_zone, value);
}

static bool convert_integer(const JsonOptions *options, const JsonToken *token, const Vector *column, void *out) {
    const Type *type = column->type;
    int64_t value = 0;
    bool fits;
    if (type_is_integral(type)) {
        fits = parse_whole(token, &value);
    } else if (type->id == TYPE_BOOLEAN) {
        fits = token->kind == JSON_BOOLEAN;
        value = fits && token->bytes[0] == 't';
    } else if (type_is_ansi_interval(type)) {
        fits = token->kind == JSON_STRING && interval_parse(token->bytes, token->length, type, &value);
    } else {
        fits = type->id != TYPE_NULL && parse_time(options, token, type->id, &value);
    }
    store_int(out, 0, column->width, value);
    return fits && load_int(out, 0, column->width) == value;
}

static bool convert_binary(Arena *arena, const JsonToken *token, String *out) {
    Buffer bytes = {arena};
    if (token->kind != JSON_STRING || !base64_parse(&bytes, json_text(token), true)) return false;
    *out = string_view(bytes.data, (uint32_t)bytes.length);
    return true;
}

static ALWAYS_INLINE bool convert_leaf(Arena *arena, const JsonOptions *options, const JsonToken *token,
                                       const Vector *column, void *out) {
    if (column->type->id == TYPE_STRING) {
        *(String *)out = text_view(token->kind == JSON_STRING ? json_text(token) : json_as_string(arena, token));
        return true;
    }
    if (token->kind >= JSON_ARRAY) return false;
    switch (column->type->id) {
    case TYPE_BINARY: return convert_binary(arena, token, out);
    case TYPE_FLOAT:
    case TYPE_DOUBLE: return convert_floating(token, column->width, out);
    case TYPE_DECIMAL: return convert_decimal(arena, token, column->type, out);
    case TYPE_INTERVAL: return calendar_interval_parse(token->bytes, token->length, out);
    default: return convert_integer(options, token, column, out);
    }
}

/* Members nearly always come in the order of the row before, so the field that followed last time is tried first. */
typedef struct FieldFinder {
    String *names;
    uint32_t count;
    uint32_t *guesses; /* For each place in an object, up to count, the field that stood there. */
} FieldFinder;

static ALWAYS_INLINE uint32_t find_field(const FieldFinder *finder, const JsonToken *member, uint32_t place) {
    String name = text_view(json_text(member));
    uint32_t *guess = &finder->guesses[MIN(place, finder->count)];
    if (*guess < finder->count && string_equal(&finder->names[*guess], &name)) return *guess;
    uint32_t field = 0;
    while (field < finder->count && !string_equal(&finder->names[field], &name)) field++;
    return *guess = field;
}

static void convert_structs(Arena *arena, const JsonOptions *options, const JsonToken *const *values, Vector *out,
                            uint8_t *fits) {
    FieldList fields = out->type->fields;
    size_t count = out->count;
    FieldFinder finder = {arena_array(arena, String, fields.count), fields.count,
                          arena_zeros(arena, uint32_t, fields.count + 1)};
    for (uint32_t i = 0; i < fields.count; i++)
        finder.names[i] = string_copy(arena, fields.items[i].name, strlen(fields.items[i].name));
    /* The last column takes the members that no field wants. */
    const JsonToken **columns = arena_zeros(arena, const JsonToken *, (fields.count + 1) * count);
    for (size_t row = 0; row < count; row++) {
        if (vector_is_null(out, (uint32_t)row)) continue;
        uint32_t place = 0;
        for (const JsonToken *member = values[row] + 1, *end = json_after(values[row]); member < end;
             member = json_after(member + 1)) {
            uint32_t field = find_field(&finder, member, place++);
            columns[field * count + row] = member + 1;
            for (uint32_t i = 0; field == fields.count && options->ignores_case && i < fields.count; i++)
                if (finder.names[i].length == member->length && !columns[i * count + row] &&
                    json_name_resembles(member, fields.items[i].name))
                    columns[i * count + row] = member + 1;
        }
    }
    uint8_t *field_fits = arena_alloc(arena, count);
    for (uint32_t i = 0; i < fields.count; i++) {
        out->children[i] =
            json_convert(arena, options, columns + i * count, out->count, fields.items[i].type, field_fits);
        for (size_t row = 0; row < count; row++) fits[row] |= field_fits[row] != JSON_FITS;
    }
}

/* A name that comes again replaces its value, since a map's keys are distinct. */
typedef struct NameSet {
    uint32_t *slots; /* A place in the list of names, plus 1. */
    uint32_t mask;
} NameSet;

static void collect_members(Arena *arena, const JsonToken *object, TokenList lists[2]) {
    NameSet seen = {.mask = (2U << bit_length(object->length / 2)) - 1};
    seen.slots = arena_zeros(arena, uint32_t, seen.mask + 1);
    for (const JsonToken *member = object + 1, *end = json_after(object); member < end;
         member = json_after(member + 1)) {
        uint32_t slot = (uint32_t)hash_bytes(member->bytes, member->length) & seen.mask;
        while (seen.slots[slot] && !text_equal(json_text(lists[0].items[seen.slots[slot] - 1]), json_text(member)))
            slot = (slot + 1) & seen.mask;
        if (!seen.slots[slot]) {
            list_push(arena, &lists[0], member);
            list_push(arena, &lists[1], member);
            seen.slots[slot] = lists[0].count;
        }
        lists[1].items[seen.slots[slot] - 1] = member + 1;
    }
}

static void convert_lists(Arena *arena, const JsonOptions *options, const JsonToken *const *values, Vector *out,
                          uint8_t *fits) {
    TokenList lists[2] = {0};
    ListRef *refs = out->values;
    for (uint32_t row = 0; row < out->count; row++) {
        if (vector_is_null(out, row)) continue;
        uint32_t first = lists[0].count;
        if (out->type->id == TYPE_MAP)
            collect_members(arena, values[row], lists);
        else
            for (const JsonToken *item = values[row] + 1; item < json_after(values[row]); item = json_after(item))
                list_push(arena, &lists[0], item);
        refs[row] = (ListRef){first, lists[0].count - first};
    }
    uint8_t *item_fits = arena_alloc(arena, lists[0].count);
    for (uint32_t i = 0; i < out->type->fields.count; i++)
        out->children[i] =
            json_convert(arena, options, lists[i].items, lists[i].count, out->type->fields.items[i].type, item_fits);
    for (uint32_t row = 0; row < out->count; row++) {
        for (uint32_t i = 0; i < refs[row].length; i++) fits[row] = MAX(fits[row], item_fits[refs[row].offset + i]);
        if (fits[row] == JSON_MISFITS) set_null(arena, out, row);
    }
}

Vector *json_convert(Arena *arena, const JsonOptions *options, const JsonToken *const *values, uint32_t count,
                     const Type *type, uint8_t *fits) {
    error_check_stack();
    Vector *out = vector_new(arena, type, count);
    bool is_nested = type_is_nested(type);
    JsonKind container = type->id == TYPE_ARRAY ? JSON_ARRAY : JSON_OBJECT;
    for (uint32_t row = 0; row < count; row++) {
        const JsonToken *value = values[row];
        bool has_value =
            !is_missing(value) &&
            (is_nested ? value->kind == container
                       : convert_leaf(arena, options, value, out, (char *)out->values + (size_t)row * out->width));
        bool fit = has_value || is_missing(value) ||
                   (options->empty_is_null && value->kind == JSON_STRING && value->length == 0);
        fits[row] = fit ? JSON_FITS : JSON_MISFITS;
        if (!has_value) set_null(arena, out, row);
    }
    if (type->id == TYPE_STRUCT) convert_structs(arena, options, values, out, fits);
    if (type->id == TYPE_ARRAY || type->id == TYPE_MAP) convert_lists(arena, options, values, out, fits);
    return out;
}

void json_check_type(Arena *arena, const Type *type) {
    error_check_stack();
    if (type->id == TYPE_MAP && type->fields.items[0].type->id != TYPE_STRING)
        error_raise("DATATYPE_MISMATCH.INVALID_JSON_MAP_KEY_TYPE",
                    "JSON cannot be read as \"%s\": the keys of a map must be STRING.", type_sql(arena, type));
    list_each (field, type->fields) json_check_type(arena, field->type);
}
