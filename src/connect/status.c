/* Spark's clients choose an exception by the name of the Java class that Spark would have thrown. */
#include <stdio.h>
#include <utf8proc.h>

#include "base/excerpt.h"
#include "connect/request.h"

#define ANALYSIS "org.apache.spark.sql.AnalysisException"
#define PARSE "org.apache.spark.sql.catalyst.parser.ParseException"
#define ARITHMETIC "java.lang.ArithmeticException"
#define OUT_OF_BOUNDS "java.lang.ArrayIndexOutOfBoundsException"
#define DATE_TIME "java.time.DateTimeException"
#define ILLEGAL_ARGUMENT "java.lang.IllegalArgumentException"
#define PLAIN "org.apache.spark.SparkException"

typedef struct ErrorKind {
    const char *prefix, *java_class, *sql_state;
} ErrorKind;

static const ErrorKind kinds[] = {
    {"PARSE_", PARSE, "42601"},
    {"UNCLOSED_BRACKETED_COMMENT", PARSE, "42601"},
    {"INVALID_SQL_SYNTAX", PARSE, "42000"},
    {"INVALID_TYPED_LITERAL", PARSE, "42604"},
    {"UNSUPPORTED_DATATYPE", PARSE, "0A000"},
    {"UNRESOLVED_COLUMN", ANALYSIS, "42703"},
    {"UNRESOLVED_ROUTINE", ANALYSIS, "42883"},
    {"TABLE_OR_VIEW_NOT_FOUND", ANALYSIS, "42P01"},
    {"AMBIGUOUS_REFERENCE", ANALYSIS, "42704"},
    {"DATATYPE_MISMATCH", ANALYSIS, "42K09"},
    {"PATH_NOT_FOUND", ANALYSIS, "42K03"},
    {"PATH_ALREADY_EXISTS", ANALYSIS, "42K04"},
    {"DIVIDE_BY_ZERO", ARITHMETIC, "22012"},
    {"REMAINDER_BY_ZERO", ARITHMETIC, "22012"},
    {"INTERVAL_DIVIDED_BY_ZERO", ARITHMETIC, "22012"},
    {"ARITHMETIC_OVERFLOW", ARITHMETIC, "22003"},
    {"BINARY_ARITHMETIC_OVERFLOW", ARITHMETIC, "22003"},
    {"INTERVAL_ARITHMETIC_OVERFLOW", ARITHMETIC, "22015"},
    {"CAST_OVERFLOW", ARITHMETIC, "22003"},
    {"NUMERIC_VALUE_OUT_OF_RANGE", ARITHMETIC, "22003"},
    {"CAST_INVALID_INPUT", "java.lang.NumberFormatException", "22018"},
    {"INVALID_ARRAY_INDEX", OUT_OF_BOUNDS, "22003"},
    {"CANNOT_PARSE_TIMESTAMP", DATE_TIME, "22007"},
    {"DATETIME_FIELD_OUT_OF_BOUNDS", DATE_TIME, "22023"},
    {"INVALID_CONF_VALUE", ILLEGAL_ARGUMENT, "22022"},
    {"SQL_CONF_NOT_FOUND", "org.apache.spark.SparkNoSuchElementException", "42K0I"},
    {"UNSUPPORTED_FEATURE", "java.lang.UnsupportedOperationException", "0A000"},
    {"INVALID_PLAN_INPUT", "org.apache.spark.sql.connect.common.InvalidPlanInput"},
    {"PYTHON_EXCEPTION", "org.apache.spark.api.python.PythonException", "38000"},
    {"OPERATION_CANCELED", PLAIN, "HY008"},
    {"FAILED_READ_FILE", PLAIN, "KD001"},
    {"INTERNAL_ERROR", PLAIN, "XX000"},
};

static ErrorKind kind_of(const Error *error, bool has_run) {
    bool cast_to_time = strstr(error->message, "to \"DATE\"") || strstr(error->message, "to \"TIMESTAMP");
    if (cast_to_time && strcmp(error->class_name, "CAST_INVALID_INPUT") == 0)
        return (ErrorKind){"", DATE_TIME, "22018"};
    for (size_t i = 0; i < ARRAY_COUNT(kinds); i++)
        if (strncmp(error->class_name, kinds[i].prefix, strlen(kinds[i].prefix)) == 0) return kinds[i];
    return (ErrorKind){"", has_run ? "org.apache.spark.SparkRuntimeException" : ANALYSIS};
}

/* The text travels twice, once percent-encoded, and all trailers together must stay under 8 KiB. It must also be UTF-8,
 * and the same in both places. */
static void copy_text(char *out, size_t room, const char *text) {
    enum { ENCODED_BYTES = 4200 };
    size_t length = 0, cost = 0;
    while (*text && length + 5 < room && cost < ENCODED_BYTES) {
        int32_t code = 0;
        utf8proc_ssize_t bytes = utf8proc_iterate((const uint8_t *)text, -1, &code);
        memcpy(out + length, bytes > 0 ? text : "?", (size_t)MAX(bytes, 1));
        cost += code > ' ' && code < 0x7f && code != '%' ? 1 : 3 * (size_t)MAX(bytes, 1);
        text += MAX(bytes, 1);
        length += (size_t)MAX(bytes, 1);
    }
    out[length] = 0;
}

void status_send(Rpc *rpc, const Error *error, bool has_run) {
    ErrorKind kind = kind_of(error, has_run);
    char whole[sizeof *error + 32], text[sizeof whole], classes[128];
    const char *message = error->message, *excerpt = strstr(message, EXCERPT_HEADING);
    int length = (int)(excerpt ? (size_t)(excerpt - message) : strlen(message));
    bool has_state = kind.sql_state && !memchr(message, '\n', (size_t)length);
    snprintf(whole, sizeof whole, "[%s] %.*s%s%s%s", error->class_name, length, message, has_state ? " SQLSTATE: " : "",
             has_state ? kind.sql_state : "", message + length);
    copy_text(text, sizeof text, whole);
    snprintf(classes, sizeof classes, "[\"%s\"]", kind.java_class);

    const char *entries[][2] = {{"classes", classes},
                                {"errorClass", error->class_name},
                                {"messageParameters", "{}"},
                                {"sqlState", kind.sql_state}};
    Pb__Pair pairs[ARRAY_COUNT(entries)], *metadata[ARRAY_COUNT(entries)];
    Pb__Status__Info info = PB__STATUS__INFO__INIT;
    for (size_t i = 0; i < ARRAY_COUNT(entries) && entries[i][1]; i++) {
        pairs[i] = (Pb__Pair){PROTOBUF_C_MESSAGE_INIT(&pb__pair__descriptor),
                              (char *)entries[i][0],
                              PB__PAIR__HAS_VALUE,
                              {(char *)entries[i][1]}};
        metadata[info.n_metadata++] = &pairs[i];
    }
    info.metadata = metadata;
    info.reason = (char *)kind.java_class;
    info.domain = "org.apache.spark";
    Pb__Status__Detail detail = {PROTOBUF_C_MESSAGE_INIT(&pb__status__detail__descriptor),
                                 "type.googleapis.com/google.rpc.ErrorInfo", &info};
    Pb__Status status = {PROTOBUF_C_MESSAGE_INIT(&pb__status__descriptor), GRPC_INTERNAL, text, &detail};
    rpc_finish(rpc, GRPC_INTERNAL, text, &status);
}
