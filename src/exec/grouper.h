/* Groups rows on all workers at once, within the memory budget. */
#pragma once

#include "exec/group_table.h"

typedef struct Grouper Grouper;

/* expected_rows is an estimate of the input. `subject` starts its notes: "The groups". */
Grouper *grouper_create(Exec *exec, const GroupLayout *layout, double expected_rows, const char *subject,
                        Metrics *metrics);
void grouper_add(Grouper *grouper, Worker *worker, uint32_t input, const Batch *batch);
/* On the driving thread. Pushes the finished groups and frees the memory. False if `next` wanted no more. */
bool grouper_emit(Grouper *grouper, Sink *next);
