/* Numbers the few distinct strings of a large table's column. The table then holds 4 bytes a row, and the operators
 * above it compute once per string. */
#pragma once

#include "exec/pages.h"

typedef struct StringCodes StringCodes;

/* NULL unless that column of the pages has few distinct strings. */
const StringCodes *string_codes_create(Crew crew, Arena *parent, const PageStore *store, PageList pages,
                                       uint32_t column);
/* Writes a code for each row, NULL or not, of one page's column. */
void string_codes_find(const StringCodes *codes, Arena *scratch, const Vector *strings, uint32_t *out);
/* The strings, by code. */
const Vector *string_codes_entries(const StringCodes *codes);
