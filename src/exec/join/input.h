/* Takes in one side of a join and measures it. The rows are kept as they come while a shared table of them is still
 * possible; past that they go to an exchange on the keys. */
#pragma once

#include "exec/exchange.h"
#include "exec/join/join.h"

typedef struct JoinInput {
    Sink sink;
    const Join *join;
    uint32_t side;
    uint64_t most_kept_bytes, most_table_cost;
    atomic_uint_fast64_t kept_bytes, kept_rows;
    atomic_bool overflowed;
    /* After join_input_finish, the rows are in the exchange if `kept` is NULL. */
    RowSet *kept;
    Exchange *exchange;
} JoinInput;

/* With most_kept_bytes below 0, everything is exchanged. `metrics` are those of the exchange. */
JoinInput *join_input_create(const Join *join, uint32_t side, int64_t most_kept_bytes, uint32_t bucket_count,
                             Metrics *metrics);
void join_input_finish(JoinInput *input);
/* In place of pushing and finishing: takes over rows that are collected already. */
void join_input_adopt(JoinInput *input, RowSet *rows);

/* For kept rows: at least how many distinct keys they have, judged by the first page. */
uint32_t join_input_least_keys(const JoinInput *input);
/* Moves kept rows to the exchange after all. */
void join_input_partition(JoinInput *input);

uint64_t join_input_rows(const JoinInput *input);
uint64_t join_input_bytes(const JoinInput *input);
PageStore *join_input_store(const JoinInput *input);
PageList join_input_pages(const JoinInput *input);
void join_input_destroy(JoinInput *input);
