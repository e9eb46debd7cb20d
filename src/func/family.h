/* A family is one file's functions. The file ends with its table and
 *     FUNCTION_FAMILY(string, "Strings", functions);
 * and has a line in func/families.def. The title is its section in the reference; families may share one. */
#pragma once

#include "func/func.h"

typedef struct FunctionFamily {
    const char *title;
    const Function *functions;
    uint32_t count;
} FunctionFamily;

#define FUNCTION_FAMILY(name, title, table) const FunctionFamily name##_family = {title, table, ARRAY_COUNT(table)}

/* Every family in turn; NULL past the last. */
const FunctionFamily *func_family_at(uint32_t index);
