/* Gives vectors that came as Arrow the types that were declared for them. */
#include "base/error.h"
#include "format/arrow_ipc.h"

static bool has_nulls(const Vector *vector) {
    return vector->nulls && memchr(vector->nulls, 1, vector->count);
}

/* The fields of a NULL struct may be NULL whatever they declare, so only the top and lists are checked. */
static const Vector *retype(Arena *arena, const Vector *vector, const Field *field, bool checks_nulls) {
    const Type *from = vector->type, *to = field->type;
    if (checks_nulls && !field->nullable && has_nulls(vector))
        error_raise("NULL_IN_NON_NULLABLE_FIELD", "`%s` is declared not to be NULL, but has a NULL.", field->name);
    if (from->id == TYPE_NULL) return vector_nulls(arena, to, vector->count);
    if (from->id != to->id || from->precision != to->precision || from->scale != to->scale ||
        from->fields.count != to->fields.count)
        return NULL;
    Vector *copy = arena_copy(arena, vector, sizeof *vector);
    copy->type = to;
    copy->children = arena_array(arena, const Vector *, to->fields.count);
    for (uint32_t i = 0; i < to->fields.count; i++) {
        copy->children[i] =
            retype(arena, vector->children[i], &to->fields.items[i], checks_nulls && !has_nulls(vector));
        if (!copy->children[i]) return NULL;
    }
    return copy;
}

const Vector *vector_as_field(Arena *arena, const Vector *vector, const Field *field) {
    return retype(arena, vector, field, true);
}
