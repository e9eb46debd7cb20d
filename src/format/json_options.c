#include <strings.h>

#include "format/json.h"

static const struct {
    const char *key;
    JsonLeniency leniency;
    bool fallback;
} leniencies[] = {
    {"allowSingleQuotes", JSON_SINGLE_QUOTES, true},         {"allowNonNumericNumbers", JSON_NAMED_NUMBERS, true},
    {"allowUnquotedControlChars", JSON_CONTROL_CHARACTERS},  {"allowComments", JSON_COMMENTS},
    {"allowUnquotedFieldNames", JSON_UNQUOTED_NAMES},        {"allowNumericLeadingZeros", JSON_LEADING_ZEROS},
    {"allowBackslashEscapingAnyCharacter", JSON_ANY_ESCAPE},
};

static const struct {
    const char *key, *written, *fine;
} formats[] = {
    {"dateFormat", "yyyy-MM-dd"},
    {"timestampFormat", "yyyy-MM-dd'T'HH:mm:ss.SSSXXX", "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX"},
    {"timestampNTZFormat", "yyyy-MM-dd'T'HH:mm:ss.SSS", "yyyy-MM-dd'T'HH:mm:ss.SSSSSS"},
};

bool json_is_option(const char *key) {
    static const char *const others[] = {
        "primitivesAsString",       "prefersDecimal", "dropFieldIfAllNull", "inferTimestamp",
        "ignoreNullFields",         "pretty",         "timeZone",           "mode",
        "columnNameOfCorruptRecord"};
    bool found = false;
    for (size_t i = 0; i < ARRAY_COUNT(leniencies); i++) found |= !strcasecmp(key, leniencies[i].key);
    for (size_t i = 0; i < ARRAY_COUNT(formats); i++) found |= !strcasecmp(key, formats[i].key);
    for (size_t i = 0; i < ARRAY_COUNT(others); i++) found |= !strcasecmp(key, others[i]);
    return found;
}

const JsonOptions *json_options(Arena *arena, const Settings *settings, OptionList given, bool for_writing) {
    JsonOptions *options = arena_new(arena, JsonOptions);
    for (size_t i = 0; i < ARRAY_COUNT(leniencies); i++)
        if (options_boolean(given, leniencies[i].key, leniencies[i].fallback))
            options->leniency |= leniencies[i].leniency;
    options->primitives_as_string = options_boolean(given, "primitivesAsString", false);
    options->prefers_decimal = options_boolean(given, "prefersDecimal", false);
    options->drops_null_fields = options_boolean(given, "dropFieldIfAllNull", false);
    options->infers_timestamps = options_boolean(given, "inferTimestamp", false);
    options->omits_nulls = options_boolean(given, "ignoreNullFields", true);
    options->is_pretty = options_boolean(given, "pretty", false);

    const char *zone = options_find(given, "timeZone");
    options->time_zone = zone ? time_zone_find(zone, strlen(zone)) : settings->time_zone;
    if (zone && !options->time_zone)
        error_raise("INVALID_TIMEZONE", "The option timeZone is '%s', which is not a time zone.", zone);
    for (size_t i = 0; i < ARRAY_COUNT(formats); i++) {
        const char *pattern = options_find(given, formats[i].key);
        if (!pattern && for_writing) pattern = formats[i].written;
        if (pattern) options->patterns[i] = time_pattern_compile(arena, pattern, strlen(pattern), !for_writing);
    }
    return options;
}

const JsonOptions *json_options_for_files(Arena *arena, const Settings *settings, OptionList given) {
    JsonOptions *options = arena_copy(arena, json_options(arena, settings, given, true), sizeof *options);
    for (size_t i = 0; i < ARRAY_COUNT(formats); i++)
        if (formats[i].fine && !options_find(given, formats[i].key))
            options->fine_patterns[i] = time_pattern_compile(arena, formats[i].fine, strlen(formats[i].fine), false);
    return options;
}
