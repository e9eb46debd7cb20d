/* From ranges of build rows to a join's result. Each function returns false once no more rows are wanted. */
#pragma once

#include "exec/join/table.h"

/* Pairs each prepared probe row with its range, pushes the pairs that pass the rest of the condition, and sets the
 * match flags of both sides. probe_matched may be NULL if the probe side is not flagged. The batch may be long. */
bool join_emit_matches(const Join *join, Worker *worker, const JoinTable *table, const Batch *probe,
                       const RowRange *ranges, uint8_t *probe_matched);
/* Once their flags are final: pushes those rows of a side that the join type wants without a partner. With no flags,
 * no row has a match. */
bool join_emit_flagged(const Join *join, Worker *worker, uint32_t side, const Batch *rows, const uint8_t *matched);
/* The same for all the rows of a table. */
bool join_emit_table(Crew crew, const Join *join, const JoinTable *table);
/* Both steps, for probe rows that meet no other table. */
bool join_emit_probed(const Join *join, Worker *worker, const JoinTable *table, const Batch *probe,
                      const RowRange *ranges);
