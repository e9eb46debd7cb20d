/* Large cleared arrays. The first touch of a page costs more than filling it, so all threads share that work. */
#pragma once

#include "exec/exec.h"

void *crew_calloc(Crew crew, Arena *arena, size_t bytes);
