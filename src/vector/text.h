/* Values as text. */
#pragma once

#include "base/buffer.h"
#include "types/calendar.h"
#include "vector/vector.h"

/* Appends one value that is not NULL, of any type, as CAST(x AS STRING) gives it. */
void vector_write_text(Buffer *out, const Vector *vector, uint32_t row, const TimeZone *zone);

/* The same value as a SQL literal, for error messages: 'abc', 7L, DATE '2020-01-01'. Long text is cut short. */
const char *vector_value_sql(Arena *arena, const Vector *vector, uint32_t row, const TimeZone *zone);
