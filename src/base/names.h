#pragma once

#include "base/list.h"

/* In place, by their bytes. */
void names_sort(NameList names);

/* The letters to add, drop, replace or swap to make one of the other, whatever their case. */
uint32_t names_distance(const char *a, const char *b);
/* Whether `name` could be a slip for `meant`. */
bool name_is_near(const char *name, const char *meant);
/* " Did you mean `x`?" if a candidate is near the name, and else "". */
const char *names_hint(Arena *arena, NameList candidates, const char *name);
/* The few nearest candidates, however far, as [a, b]. */
const char *names_suggest(Arena *arena, NameList candidates, const char *name);
