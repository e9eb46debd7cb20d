/* For functions that work on one value at a time, as those on text do. The loop over the batch is written once here,
 * and each function's body is inlined into it. Rows in Call.nulls are skipped. */
#pragma once

#include "func/family.h"
#include "types/utf8.h"

/* The flags of most scalar functions: SAFE ones always give a value, PARTIAL ones may give NULL. */
enum {
    FUNC_SAFE = FUNC_NULL_PROPAGATES | FUNC_NEVER_RAISES,
    FUNC_PARTIAL = FUNC_NULL_PROPAGATES | FUNC_NULLABLE,
};

static ALWAYS_INLINE const String *arg_string(const Call *call, uint32_t arg, uint32_t row) {
    return (const String *)call->args[arg]->values + row;
}

static ALWAYS_INLINE Text arg_text(const Call *call, uint32_t arg, uint32_t row) {
    return text_of(arg_string(call, arg, row));
}

static ALWAYS_INLINE int32_t arg_int(const Call *call, uint32_t arg, uint32_t row) {
    return ((const int32_t *)call->args[arg]->values)[row];
}

static ALWAYS_INLINE int64_t arg_long(const Call *call, uint32_t arg, uint32_t row) {
    return ((const int64_t *)call->args[arg]->values)[row];
}

static inline TypeId arg_type(const Call *call, uint32_t arg) {
    return call->args[arg]->type->id;
}

static inline int call_variant(const Call *call) {
    return call->expr->function->variant;
}

/* Makes one row of a result NULL. */
void result_set_null(const Call *call, Vector *result, uint32_t row);

/* Writes the row's value to `out`, or returns false for NULL. */
typedef bool (*RowBody)(const Call *call, uint32_t row, void *out);

static ALWAYS_INLINE Vector *call_each_row(const Call *call, RowBody body) {
    Vector *result = vector_new(call->arena, call->expr->type, call->count);
    char *out = result->values;
    for (uint32_t row = 0, width = result->width; row < call->count; row++, out += width)
        if ((call->nulls && call->nulls[row]) || !body(call, row, out)) result_set_null(call, result, row);
    return result;
}

/* Defines name_kernel from the RowBody name_row. */
#define ROW_KERNEL(name)                                                                                               \
    static const Vector *name##_kernel(const Call *call) {                                                             \
        return call_each_row(call, name##_row);                                                                        \
    }

/* Appends the row's text to the empty buffer, or returns false for NULL. */
typedef bool (*TextBody)(const Call *call, uint32_t row, Buffer *out);

const Vector *call_each_text(const Call *call, TextBody body);

/* Defines name_kernel from the TextBody name_row. */
#define TEXT_KERNEL(name)                                                                                              \
    static const Vector *name##_kernel(const Call *call) {                                                             \
        return call_each_text(call, name##_row);                                                                       \
    }

/* Raises if a string cannot be that long. */
void text_check_length(size_t bytes);
/* Appends `bytes` bytes for the caller to fill, and checks the length. */
char *text_extend(Buffer *out, size_t bytes);

/* Pushes the row's elements, or returns false for NULL. */
typedef LIST(String) StringList;
typedef bool (*StringsBody)(const Call *call, uint32_t row, StringList *out);

/* For a result of type ARRAY<STRING>. */
const Vector *call_each_strings(const Call *call, StringsBody body);

/* The result of a row's bad input: raises in ANSI mode, and otherwise returns false. */
bool call_reject(const Call *call, const char *class_name, const char *format, ...) PRINTF_LIKE(3);

/* Users' text for a message: cut short, and ended by a zero byte. */
const char *text_excerpt(Arena *arena, Text text);

/* A pattern, zone or the like, compiled from an argument's text. The function's prepare must be compiled_prepare.
 * A literal is compiled once, and a column whenever its value changes. The text is a copy on the arena. */
typedef const void *(*Compile)(Arena *arena, const Call *call, Text text);

typedef struct Compiled {
    Arena *arena;
    bool is_literal, is_current;
    String source;
    const void *value;
} Compiled;

enum { COMPILED_MAX_ARGS = 4 };

void *compiled_prepare(Arena *arena, const Query *query, const Expr *call);
void compiled_update(const Call *call, uint32_t arg, uint32_t row, Compile compile);

static ALWAYS_INLINE const void *arg_compiled(const Call *call, uint32_t arg, uint32_t row, Compile compile) {
    const Compiled *compiled = (const Compiled *)call->state + arg;
    if (!compiled->is_current || !(compiled->is_literal || string_equal(&compiled->source, arg_string(call, arg, row))))
        compiled_update(call, arg, row, compile);
    return compiled->value;
}

/* For resolve callbacks. */

/* The call that the signature describes, giving NULL for bad input in every mode. */
const Expr *resolve_try(Query *query, const Function *function, ExprList args);
/* The value of an argument that must be a constant STRING; NULL for NULL. */
const char *constant_text(Query *query, const Function *function, ExprList args, uint32_t index);
