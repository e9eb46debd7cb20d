#include <strings.h>

#include "format/csv_state.h"
#include "format/text_codec.h"

static const char *const option_names[] = {
    "sep",
    "delimiter",
    "quote",
    "escape",
    "comment",
    "lineSep",
    "header",
    "skipRows",
    "inferSchema",
    "preferDate",
    "enforceSchema",
    "encoding",
    "charset",
    "mode",
    "nullValue",
    "emptyValue",
    "nanValue",
    "positiveInf",
    "negativeInf",
    "dateFormat",
    "timestampFormat",
    "timestampNTZFormat",
    "ignoreLeadingWhiteSpace",
    "ignoreTrailingWhiteSpace",
    "columnNameOfCorruptRecord",
    "quoteAll",
    /* These have no effect: line breaks in quotes are always understood, and inference reads every row. */
    "multiLine",
    "samplingRatio",
    "maxColumns",
    "maxCharsPerColumn",
};

bool csv_is_option(const char *key) {
    for (size_t i = 0; i < ARRAY_COUNT(option_names); i++)
        if (strcasecmp(option_names[i], key) == 0) return true;
    return false;
}

static int character_option(OptionList options, const char *key, int fallback) {
    const char *value = options_find(options, key);
    if (!value) return fallback;
    if (value[0] && (value[1] || (uint8_t)value[0] >= 0x80))
        error_raise("INVALID_OPTIONS", "The option `%s` must be one ASCII character, not '%s'.", key, value);
    return value[0] ? value[0] : CSV_NO_CHARACTER;
}

/* Spark reads \t and the like inside a separator. */
static const char *unescape_separator(Arena *arena, const char *text) {
    static const char letters[] = "trbf\"'\\", meanings[] = "\t\r\b\f\"'\\";
    char *separator = arena_calloc(arena, strlen(text) + 1), *out = separator;
    for (; *text; text++) {
        const char *letter = *text == '\\' && text[1] ? strchr(letters, text[1]) : NULL;
        *out++ = *(letter ? &meanings[letter - letters] : text);
        text += letter != NULL;
    }
    return separator;
}

static CsvDialect read_dialect(Arena *arena, OptionList options) {
    CsvDialect dialect = {
        .separator = unescape_separator(arena, options_text(options, "sep", options_text(options, "delimiter", ","))),
        .quote = character_option(options, "quote", '"'),
        .escape = character_option(options, "escape", '\\'),
        .comment = character_option(options, "comment", CSV_NO_CHARACTER),
        .line_ends = {'\n', '\r'},
        .trim_leading = options_boolean(options, "ignoreLeadingWhiteSpace", false),
        .trim_trailing = options_boolean(options, "ignoreTrailingWhiteSpace", false),
    };
    const char *line_end = options_text(options, "lineSep", "\n");
    if (!line_end[0] || line_end[strspn(line_end, "\r\n")]) {
        if (!line_end[0]) error_raise("INVALID_OPTIONS", "The option `lineSep` is empty.");
        dialect.line_ends[0] = dialect.line_ends[1] = (uint8_t)character_option(options, "lineSep", '\n');
    }
    dialect.separator_length = (uint32_t)strlen(dialect.separator);
    bool clashes = dialect.separator_length == 0;
    for (const char *byte = dialect.separator; *byte; byte++)
        clashes |= (uint8_t)*byte == dialect.quote || csv_is_line_end(&dialect, *byte);
    if (clashes) error_raise("INVALID_OPTIONS", "The option `sep` cannot be empty, or hold the quote or a line break.");
    if (dialect.quote != CSV_NO_CHARACTER && csv_is_line_end(&dialect, (char)dialect.quote))
        error_raise("INVALID_OPTIONS", "The option `quote` cannot be a line break.");
    return dialect;
}

static CsvMode read_mode(OptionList options) {
    const char *mode = options_text(options, "mode", "FAILFAST");
    if (strcasecmp(mode, "FAILFAST") == 0) return CSV_STRICT;
    if (strcasecmp(mode, "PERMISSIVE") == 0) return CSV_PERMISSIVE;
    if (strcasecmp(mode, "DROPMALFORMED") == 0) return CSV_DROP_MALFORMED;
    error_raise("INVALID_OPTIONS", "The option `mode` must be FAILFAST, PERMISSIVE or DROPMALFORMED, not '%s'.", mode);
}

static const TimeZone *read_time_zone(const Settings *settings, OptionList options) {
    const char *name = options_find(options, "timeZone");
    const TimeZone *zone = name ? time_zone_find(name, strlen(name)) : settings->time_zone;
    if (!zone) error_raise("INVALID_TIMEZONE", "The option `timeZone` names an unknown zone, '%s'.", name);
    return zone;
}

static const TimePattern *read_pattern(Arena *arena, OptionList options, const char *key) {
    const char *pattern = options_find(options, key);
    return pattern ? time_pattern_compile(arena, pattern, strlen(pattern), true) : NULL;
}

const CsvOptions *csv_options(Arena *arena, const Settings *settings, OptionList given) {
    CsvOptions *options = arena_new(arena, CsvOptions);
    *options = (CsvOptions){
        .given = given,
        .dialect = read_dialect(arena, given),
        .header = options_boolean(given, "header", false),
        .case_sensitive = settings->case_sensitive,
        .mode = read_mode(given),
        .encoding = text_encoding(given),
        .null_value = options_text(given, "nullValue", ""),
        .empty_value = options_text(given, "emptyValue", ""),
        .nan_value = options_text(given, "nanValue", "NaN"),
        .positive_infinity = options_text(given, "positiveInf", "Inf"),
        .negative_infinity = options_text(given, "negativeInf", "-Inf"),
        .corrupt_column = options_text(given, "columnNameOfCorruptRecord", "_corrupt_record"),
        .time_zone = read_time_zone(settings, given),
        .date_pattern = read_pattern(arena, given, "dateFormat"),
        .timestamp_pattern = read_pattern(arena, given, "timestampFormat"),
        .timestamp_ntz_pattern = read_pattern(arena, given, "timestampNTZFormat"),
    };
    options->empty_value = arena_strdup(arena, options->empty_value);
    return options;
}

void csv_check_types(FieldList fields) {
    list_each (field, fields) {
        if (type_is_nested(field->type) || field->type->id == TYPE_INTERVAL || field->type->id == TYPE_NULL)
            error_raise("UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE", "CSV cannot hold the type of the column `%s`.",
                        field->name);
    }
}
