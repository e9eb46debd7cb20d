#include "func/row_kernel.h"

#include <stdarg.h>
#include <stdio.h>

#include "eval/kernel.h"
#include "func/coercion.h"

enum { TEXT_BLOCK_BYTES = 32768, LEAST_TEXT_ROOM_BYTES = 512, EXCERPT_CHARACTERS = 200 };

void result_set_null(const Call *call, Vector *result, uint32_t row) {
    vector_set_null(call->arena, result, row);
    if (result->width) memset((char *)result->values + (size_t)row * result->width, 0, result->width);
}

void text_check_length(size_t bytes) {
    if (bytes > STRING_MAX_BYTES)
        error_raise("EXCEED_LIMIT_LENGTH", "A string of %zu bytes exceeds the limit of %zu.", bytes, STRING_MAX_BYTES);
}

char *text_extend(Buffer *out, size_t bytes) {
    text_check_length(out->length + bytes);
    char *at = buffer_reserve(out, bytes);
    out->length += bytes;
    return at;
}

const Vector *call_each_text(const Call *call, TextBody body) {
    Vector *result = vector_new(call->arena, call->expr->type, call->count);
    String *values = result->values;
    Buffer out = {call->arena};
    for (uint32_t row = 0; row < call->count; row++) {
        if (out.capacity < LEAST_TEXT_ROOM_BYTES) {
            out.capacity = MIN((size_t)(call->count - row) * LEAST_TEXT_ROOM_BYTES, (size_t)TEXT_BLOCK_BYTES);
            out.data = arena_alloc(call->arena, out.capacity);
        }
        out.length = 0;
        if ((call->nulls && call->nulls[row]) || !body(call, row, &out)) {
            result_set_null(call, result, row);
            continue;
        }
        text_check_length(out.length);
        values[row] = string_view(out.data, (uint32_t)out.length);
        /* The value stays where it was written, and the buffer moves on. */
        out.data += out.length;
        out.capacity -= out.length;
    }
    return result;
}

const Vector *call_each_strings(const Call *call, StringsBody body) {
    Vector *result = vector_new(call->arena, call->expr->type, call->count);
    StringList elements = {arena_array(call->arena, String, call->count), 0, call->count};
    for (uint32_t row = 0; row < call->count; row++) {
        uint32_t first = elements.count;
        if ((call->nulls && call->nulls[row]) || !body(call, row, &elements))
            result_set_null(call, result, row);
        else
            ((ListRef *)result->values)[row] = (ListRef){first, elements.count - first};
    }
    result->children[0] = vector_wrap(call->arena, type_of(TYPE_STRING), elements.count, elements.items, NULL);
    return result;
}

bool call_reject(const Call *call, const char *class_name, const char *format, ...) {
    if (call->expr->mode != MODE_ANSI) return false;
    char message[sizeof(Error){0}.message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    error_raise(class_name, "%s", message);
}

const char *text_excerpt(Arena *arena, Text text) {
    size_t shown = utf8_skip(text, EXCERPT_CHARACTERS);
    return arena_printf(arena, "%.*s%s", (int)shown, text.bytes, shown < text.length ? "..." : "");
}

void *compiled_prepare(Arena *arena, const Query *query, const Expr *call) {
    Compiled *compiled = arena_zeros(arena, Compiled, COMPILED_MAX_ARGS);
    for (uint32_t i = 0; i < MIN(call->args.count, (uint32_t)COMPILED_MAX_ARGS); i++) {
        const Expr *arg = call->args.items[i];
        if (arg->type->id == TYPE_STRING) compiled[i] = (Compiled){arena_create(arena), arg->kind == EXPR_LITERAL};
    }
    return compiled;
}

void compiled_update(const Call *call, uint32_t arg, uint32_t row, Compile compile) {
    Compiled *compiled = (Compiled *)call->state + arg;
    compiled->is_current = false;
    arena_reset(compiled->arena);
    Text text = arg_text(call, arg, row);
    text.bytes = arena_copy(compiled->arena, text.bytes, text.length);
    compiled->source = text_view(text);
    compiled->value = compile(compiled->arena, call, text);
    compiled->is_current = true;
}

const Expr *resolve_try(Query *query, const Function *function, ExprList args) {
    Expr *call = func_apply_signature(query, function, args);
    call->mode = MODE_TRY;
    call->nullable = true;
    return call;
}

const char *constant_text(Query *query, const Function *function, ExprList args, uint32_t index) {
    const Vector *value = func_constant_argument(query, function, args, index, type_of(TYPE_STRING))->value;
    if (vector_is_null(value, 0)) return NULL;
    Text text = text_of(vector_string_at(value, 0));
    return arena_strndup(query->arena, text.bytes, text.length);
}
