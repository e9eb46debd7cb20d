/* A plan node with how it is run: first as estimates would have it, then as it happened. */
#pragma once

#include "exec/join/shuffled.h"

typedef enum JoinOperator {
    BROADCAST_HASH_JOIN,
    SHUFFLED_HASH_JOIN,
    SORT_MERGE_JOIN,
    RANGE_JOIN,
    BROADCAST_NESTED_LOOP_JOIN,
    CARTESIAN_PRODUCT,
} JoinOperator;

typedef struct JoinChoice {
    JoinTerms terms;
    JoinOperator shared, partitioned; /* With one table for all threads, and with both sides exchanged. */
    bool is_partitioned;
    bool presorted;
    bool ranged; /* On a cluster: each task joins a range of the key, from the files. */
    uint32_t build_side;
    int64_t most_shared_bytes; /* A larger side is partitioned. Below 0, any side is. */
    uint32_t bucket_count;
    bool hinted;
    ShuffleOutcome outcome;
} JoinChoice;

typedef struct Step {
    const Plan *plan;
    struct Step **inputs;
    struct Step *replacement; /* What ran instead, after re-planning. */
    LIST(struct Step *) subqueries;
    JoinChoice join;
    int64_t sort_limit; /* SORT: the LIMIT above it, with its offset. */
    bool exchanges;     /* REPARTITION: something observes it, so it is really done. */

    bool ran, finished;
    atomic_uint_fast64_t row_count;
    Metrics metrics;
} Step;

/* Rows that the driver has computed. */
typedef struct Stage {
    RowSet *rows;
    Step *step;   /* What made them, or NULL. */
    bool private; /* Read once, by the join that made it, and then freed. */
} Stage;

Step *step_create(Query *query, const Plan *plan);
/* Made on first use. */
Step *step_input(Query *query, Step *step, uint32_t index);

JoinChoice join_choose(Query *query, const Plan *join);
double plan_estimated_bytes(const Plan *plan);

/* Whether a join can be expected to merge its files as they are. */
bool step_looks_presorted(Query *query, const Step *step);
