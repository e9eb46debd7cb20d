/* Groups of an input that is ordered by an integer key.
 * A worker's table then holds one range of that key, and is set aside as a chunk while it is still in cache. If in the
 * end no ranges overlap, only the groups at a chunk's two ends can have rows elsewhere: the rest are complete, and are
 * never hashed or merged. Order is observed and not promised, so chunks that do overlap are merged like any rows. */
#pragma once

#include "exec/group_table.h"

typedef struct GroupChunks GroupChunks;

GroupChunks *group_chunks_create(Exec *exec, const GroupLayout *layout, Metrics *metrics);
/* False once some rows were out of order, or were grouped in another way. */
bool group_chunks_are_open(const GroupChunks *chunks);
void group_chunks_close(GroupChunks *chunks);
/* Moves the table's groups into a chunk, if they are in order. Otherwise it closes the chunks and returns false. */
bool group_chunks_take(GroupChunks *chunks, Worker *worker, GroupTable *table);
bool group_chunks_are_empty(const GroupChunks *chunks);
/* On the driving thread, when no table has groups unless the chunks are closed. Pushes complete groups to `next`, and
 * the partial rows of the others to `merge`. False if `next` wanted no more. */
bool group_chunks_emit(GroupChunks *chunks, Sink *next, Sink *merge, const char *subject);
void group_chunks_destroy(GroupChunks *chunks);
