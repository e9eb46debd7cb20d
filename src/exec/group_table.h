/* One thread's groups, with the states of their aggregates. */
#pragma once

#include "exec/exec.h"
#include "func/aggregate.h"
#include "vector/group_index.h"

/* What is grouped and computed. Rows come through numbered inputs, and always start with the keys. Each stream of
 * rows has its own aggregates and is followed by their arguments; the last input takes partial rows, in which the
 * partial columns of all streams follow. */
typedef struct GroupLayout {
    uint32_t key_count, stream_count;
    const Aggregates **streams;
    TypeList *input_types; /* Per input. */
    IndexList results;     /* The output is the keys, then these of all the streams' calls. */
    bool stays_partial;    /* The output is partial rows, which another machine finishes. */
} GroupLayout;

static inline uint32_t partial_input(const GroupLayout *layout) {
    return layout->stream_count;
}

const GroupLayout *group_layout_create(Arena *arena, TypeList keys, const Aggregates **streams, uint32_t stream_count,
                                       IndexList results);
/* Finishes partial rows and pushes them, in batches. */
bool group_layout_emit(const GroupLayout *layout, const Exec *exec, Worker *worker, const Batch *partial, Sink *next);

typedef struct GroupTable {
    const GroupLayout *layout;
    GroupIndex *index;
    StateSet **states; /* Per stream. */
} GroupTable;

GroupTable *group_table_create(Arena *arena, const GroupLayout *layout);
void group_table_add(GroupTable *table, Arena *scratch, uint32_t input, const Batch *batch);
/* All groups as partial rows, which last until the arena is rewound or the table changes. */
Batch *group_table_read(GroupTable *table, Arena *arena);
/* Pushes the finished groups and clears the table. */
bool group_table_emit(GroupTable *table, const Exec *exec, Worker *worker, Sink *next);
void group_table_clear(GroupTable *table);
size_t group_table_bytes(const GroupTable *table);

static inline uint32_t group_table_count(const GroupTable *table) {
    return table ? group_index_count(table->index) : 0;
}
