/* Finds a name among thousands without comparing it with each. It only narrows the search: the caller compares the
 * candidates, with or without regard to letter case. */
#pragma once

#include "base/arena.h"

typedef struct NameIndex NameIndex;

/* Indexes `count` names that lie `stride` bytes apart, as a member of an array's structs does. NULL if they are too
 * few to need it; the functions below then offer every place. */
const NameIndex *name_index_create(Arena *arena, const char *const *first, size_t stride, uint32_t count);

/* The places that may hold the name, rising. After the last comes one that is at least `count`. */
uint32_t name_index_first(const NameIndex *index, const char *name);
uint32_t name_index_next(const NameIndex *index, uint32_t place);
