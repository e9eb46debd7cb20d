/* Reads one leaf column. An entry is a pair of levels, with a value if its definition level is the leaf's own. */
#pragma once

#include "format/parquet_metadata.h"

typedef struct Leaf Leaf;

/* One row per entry, NULL where the entry has no value. */
typedef struct Entries {
    const Vector *vector;
    const uint8_t *definitions; /* NULL if every entry has a value. */
    const uint8_t *repetitions; /* NULL if the leaf is in no list. */
} Entries;

Leaf *leaf_create(Arena *arena, const Type *type);
/* Keeps its place and its dictionary if the chunk is the one that it was reading. */
void leaf_start(Leaf *leaf, const ByteSource *source, const ParquetShape *shape, const ParquetChunk *chunk);
/* For a leaf that is in no list, so that entries are rows. The definitions are only given if asked for. */
Entries leaf_read(Leaf *leaf, Arena *scratch, ParquetRows wanted, bool with_definitions);
/* For a leaf in a list: all the entries of some rows. */
Entries leaf_read_repeated(Leaf *leaf, Arena *scratch, uint64_t first_row, uint32_t row_count);
