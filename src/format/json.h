/* JSON by Spark's rules. Text is scanned into a checked list of tokens, which is then converted a column at a time. */
#pragma once

#include "base/options.h"
#include "base/query.h"
#include "types/time_pattern.h"
#include "types/utf8.h"
#include "vector/vector.h"

/* Spark's limit too. */
enum { JSON_MAX_DEPTH = 1000 };

/* What is taken beyond the standard. */
typedef enum JsonLeniency {
    JSON_SINGLE_QUOTES = 1 << 0,
    JSON_NAMED_NUMBERS = 1 << 1, /* NaN, Infinity and INF. */
    JSON_CONTROL_CHARACTERS = 1 << 2,
    JSON_COMMENTS = 1 << 3,
    JSON_UNQUOTED_NAMES = 1 << 4,
    JSON_LEADING_ZEROS = 1 << 5,
    JSON_ANY_ESCAPE = 1 << 6,
} JsonLeniency;

typedef struct JsonOptions {
    uint32_t leniency;
    bool primitives_as_string, prefers_decimal, drops_null_fields, infers_timestamps; /* Inference. */
    bool omits_nulls, is_pretty;                                                      /* Writing. */
    bool ignores_case;  /* A member whose name differs from a field's only by case fills it, unless another does. */
    bool empty_is_null; /* An empty string fits any type, as NULL. */
    const TimeZone *time_zone;
    /* For DATE, TIMESTAMP and TIMESTAMP_NTZ. In reading, NULL stands for the rules of CAST. */
    const TimePattern *patterns[3];
    const TimePattern *fine_patterns[3]; /* Optional: for writing timestamps that have more than milliseconds. */
} JsonOptions;

/* Also true for `mode` and `columnNameOfCorruptRecord`, which are the caller's to act on. */
bool json_is_option(const char *key);
/* Raises for a bad value. Passes over keys that are not JSON's. */
const JsonOptions *json_options(Arena *arena, const Settings *settings, OptionList options, bool for_writing);

/* For files, which unlike to_json keep all six digits of a timestamp's fraction. */
const JsonOptions *json_options_for_files(Arena *arena, const Settings *settings, OptionList options);

typedef enum JsonKind {
    JSON_NULL,
    JSON_BOOLEAN,
    JSON_INTEGER,
    JSON_REAL,
    JSON_STRING,
    JSON_ARRAY,
    JSON_OBJECT
} JsonKind;

/* An array is followed by its elements, and an object by the name and value of each member. */
typedef struct JsonToken {
    const char *bytes; /* A string's are unescaped, and have no quotes. */
    uint32_t length;   /* Of the bytes. For an array or object, the tokens within it. */
    JsonKind kind;
} JsonToken;
typedef LIST(JsonToken) JsonTokens;

static ALWAYS_INLINE Text json_text(const JsonToken *token) {
    return (Text){token->bytes, token->length};
}

/* The token after the whole value. */
static ALWAYS_INLINE const JsonToken *json_after(const JsonToken *value) {
    return value + 1 + (value->kind >= JSON_ARRAY ? value->length : 0);
}

/* Appends the tokens of the value that starts *text, and moves *text past it and any white space. For malformed text
 * it appends nothing, leaves *text at the fault and returns false. Tokens point into the text or the arena. */
bool json_scan(Arena *arena, Text *text, uint32_t leniency, JsonTokens *tokens);
/* For a token over the valid text of a number, or of a string that its closing quote follows. */
void json_unescape(Arena *arena, JsonToken *token);
/* Whether a member's name is this one but for the case of ASCII letters. */
bool json_name_resembles(const JsonToken *member, const char *name);
/* The value of an object's last member of that name, or NULL. */
const JsonToken *json_member(const JsonToken *object, Text name);

/* A value that does not fit its type becomes NULL; a struct keeps the fields that do fit. */
typedef enum JsonFit { JSON_FITS, JSON_FITS_IN_PART, JSON_MISFITS } JsonFit;

/* values[i] is NULL for a missing value. Sets fits[i] to a JsonFit. Strings point where the tokens do. */
Vector *json_convert(Arena *arena, const JsonOptions *options, const JsonToken *const *values, uint32_t count,
                     const Type *type, uint8_t *fits);
/* Raises for a type that JSON cannot be read as. */
void json_check_type(Arena *arena, const Type *type);

/* The type of one value, with TYPE_NULL for what it does not tell. Needs only the arena. */
const Type *json_infer(Arena *arena, const JsonOptions *options, const JsonToken *value);
/* The type that holds the values of both: `a` itself if it does. */
const Type *json_merge_types(Arena *arena, const Type *a, const Type *b);
/* Makes what is unknown a STRING, and drops empty structs. NULL if nothing is left. */
const Type *json_finish_type(Arena *arena, const JsonOptions *options, const Type *type);
/* A type or schema in Spark's JSON form, as PySpark sends it. */
const Type *json_to_type(Query *query, Text text);

/* In quotes. Bytes that are not UTF-8 become U+FFFD. */
void json_write_string(Buffer *out, Text text);
/* In standard form, without white space. */
void json_write_tokens(Buffer *out, const JsonToken *value);
/* A string's own text, and any other value as json_write_tokens gives it. */
Text json_as_string(Arena *arena, const JsonToken *value);
/* One value of a vector in any form, as to_json gives it. The options are for writing. */
void json_write_value(Buffer *out, const JsonOptions *options, const Vector *vector, uint32_t row);
