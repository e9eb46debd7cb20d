/* A page is a batch as one run of bytes. It owns its strings and holds offsets, not pointers, so it spills and travels
 * as it is. It does not hold the types. */
#pragma once

#include "vector/vector.h"

/* A batch made ready for packing, and the size of its page: a multiple of 8. */
typedef struct PagePlan {
    const Batch *batch;
    size_t bytes, unpacked_bytes;
    const struct Narrowing *narrowings; /* One per column, if the page is compact. */
} PagePlan;

PagePlan page_plan(Arena *scratch, const Batch *batch);
/* Stores integers in the bytes that their range needs, and strings without their views. That often halves a page, but
 * unpacking it has to copy. */
void page_compact(Arena *scratch, PagePlan *plan);
/* out is aligned to 8 bytes. */
void page_pack(PagePlan plan, void *out);
/* Flat vectors that point into the page. Pages are miter's own, so their content is trusted. */
Batch *page_unpack(Arena *arena, const void *page, const Type *const *types, uint32_t column_count);
/* Likewise, but strings that the page holds as a dictionary stay one. */
Batch *page_unpack_coded(Arena *arena, const void *page, const Type *const *types, uint32_t column_count);
