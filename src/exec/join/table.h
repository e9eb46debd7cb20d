/* The build side's rows with an index on their keys. Threads share it, and change only the match flags. */
#pragma once

#include "exec/join/band.h"
#include "exec/join/load.h"
#include "exec/join/words.h"

/* No table has more rows: a larger side is partitioned. */
enum { TABLE_MAX_ROWS = 1 << 30 };

typedef enum IndexMethod { BY_HASHING, BY_MERGING, BY_MERGING_IF_ORDERED } IndexMethod;

typedef struct JoinTable {
    LoadedRows rows;
    uint32_t indexed_count; /* The rows past these cannot match. */
    uint8_t *matched;       /* Per row, if the join asks which have a match. */

    WordCode code;
    const KeyFilter *present; /* With a dense index. */
    const DenseIndex *dense;
    const HashIndex *hash;
    const MergeIndex *merge;
    const BandIndex *band;

    uint32_t group_count;
    bool unique;        /* No range has more than one row. */
    bool mixed_groups;  /* Some rows with unequal keys share a hash, so keys are compared for each pair. */
    double fan_out;     /* The size of the group that a build row is in, on average. */
    const Cargo *cargo; /* If the index gives that in place of row numbers. */
    const Residual *residual;
    const Picks *output; /* For pairs. */
} JoinTable;

/* Takes the rows over. */
JoinTable *join_table_create(Crew crew, const Join *join, LoadedRows rows, IndexMethod method);
/* Puts the columns that the join wants in the index, if they fit and that pays. */
void join_table_carry(Crew crew, const Join *join, JoinTable *table, double probe_rows);
/* Frees the columns if no probe will read them. */
void join_table_shed(JoinTable *table);
void join_table_destroy(JoinTable *table);
/* About the most memory that making a table takes, besides its pages. */
size_t join_table_cost(uint64_t page_bytes, uint64_t row_count);

/* The build rows that each prepared probe row may match. */
RowRange *join_table_find(const JoinTable *table, const Join *join, Arena *scratch, const Batch *probe);
/* Which pairs have equal keys. */
uint8_t *join_table_compare(const JoinTable *table, const Join *join, Arena *scratch, const Batch *probe,
                            const uint32_t *probe_rows, const uint32_t *build_rows, uint32_t count);
