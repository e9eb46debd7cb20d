/* The few narrow columns that a join wants of a large table with unique keys, packed into one number that the index
 * holds in place of the row's. That spares each probe a cache miss per column. */
#pragma once

#include "exec/exec.h"

typedef struct Cargo Cargo;

/* NULL unless the columns are integers or coded strings whose combinations number at most `room`. */
const Cargo *cargo_create(Crew crew, Arena *arena, const Batch *rows, IndexList columns, uint64_t room);
/* Replaces each row number with the row's cargo. */
void cargo_pack(const Cargo *cargo, Arena *scratch, uint32_t *rows, uint32_t count);
/* The cargo's column at that place in the list. */
const Vector *cargo_unpack(const Cargo *cargo, uint32_t place, Arena *scratch, const uint32_t *packed, uint32_t count);
