/* A part is the pages that one task made for one bucket, as one run of bytes: what travels between machines. */
#pragma once

#include "exec/pages.h"

typedef struct Bytes {
    const void *data;
    uint64_t size;
} Bytes;

/* What the driver knows of a part. */
typedef struct Part {
    uint64_t row_count, unpacked_bytes;
    Bytes bytes;    /* The data is NULL unless the driver holds it. */
    uint64_t stage; /* The runner knows one that it keeps by these three. */
    uint32_t task, bucket;
    uint64_t stamp; /* Unless 0: of the only attempt at the task whose rows will do. */
} Part;
typedef LIST(const Part *) PartList;

/* A lost part was made again, and its rows may differ from those that other tasks have read. The statement may be run
 * again. */
#define ERROR_STAGE_CHANGED "CLUSTER.STAGE_OUTPUT_CHANGED"

/* The sizes alone. */
Part part_measure(PageList pages);
Bytes part_pack(Arena *arena, PageList pages, uint64_t stamp);
/* Adds the part's pages, which point into its bytes, to finished rows. `stamp` is as the Part's. */
void part_add_pages(RowSet *rows, const void *data, uint64_t stamp);
