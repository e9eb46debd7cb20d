#include "exec/group_table.h"

const GroupLayout *group_layout_create(Arena *arena, TypeList keys, const Aggregates **streams, uint32_t stream_count,
                                       IndexList results) {
    GroupLayout *layout = arena_new(arena, GroupLayout);
    *layout = (GroupLayout){keys.count, stream_count, streams, arena_zeros(arena, TypeList, stream_count + 1), results};
    for (uint32_t input = 0; input <= stream_count; input++) list_extend(arena, &layout->input_types[input], keys);
    for (uint32_t i = 0; i < stream_count; i++) {
        list_each (argument, streams[i]->arguments) list_push(arena, &layout->input_types[i], (*argument)->type);
        list_extend(arena, &layout->input_types[stream_count], streams[i]->partial_types);
    }
    return layout;
}

static Batch *finish(const GroupLayout *layout, Arena *arena, const Batch *partial) {
    const Vector **results = arena_array(arena, const Vector *, layout->results.count), **next = results;
    const Vector *const *partials = partial->columns + layout->key_count;
    for (uint32_t i = 0; i < layout->stream_count; i++) {
        aggregates_finish(layout->streams[i], arena, partials, partial->row_count, next);
        partials += layout->streams[i]->partial_types.count;
        next += layout->streams[i]->calls.count;
    }
    Batch *out = batch_new(arena, layout->key_count + layout->results.count, partial->row_count);
    for (uint32_t k = 0; k < layout->key_count; k++) out->columns[k] = partial->columns[k];
    for (uint32_t i = 0; i < layout->results.count; i++)
        out->columns[layout->key_count + i] = results[layout->results.items[i]];
    return out;
}

bool group_layout_emit(const GroupLayout *layout, const Exec *exec, Worker *worker, const Batch *partial, Sink *next) {
    bool wanted = true;
    for (uint32_t first = 0; wanted && first < partial->row_count; first += exec->batch_rows) {
        query_check(exec->query);
        ArenaMark mark = arena_mark(worker->scratch);
        uint32_t count = MIN(exec->batch_rows, partial->row_count - first);
        Batch *out = batch_slice(worker->scratch, partial, first, count);
        if (!layout->stays_partial) out = finish(layout, worker->scratch, out);
        out->partition = partial->partition;
        out->position = partial->position + first;
        wanted = sink_push(next, worker, out);
        arena_rewind(worker->scratch, mark);
    }
    return wanted;
}

GroupTable *group_table_create(Arena *arena, const GroupLayout *layout) {
    GroupTable *table = arena_new(arena, GroupTable);
    table->layout = layout;
    table->index = group_index_create(arena, layout->input_types[0].items, layout->key_count);
    table->states = arena_array(arena, StateSet *, layout->stream_count);
    for (uint32_t i = 0; i < layout->stream_count; i++)
        table->states[i] = state_set_create(arena, layout->streams[i]->accumulators);
    return table;
}

void group_table_add(GroupTable *table, Arena *scratch, uint32_t input, const Batch *batch) {
    const GroupLayout *layout = table->layout;
    ArenaMark mark = arena_mark(scratch);
    const uint32_t *ids = group_index_add(table->index, scratch, batch->columns, batch->row_count);
    const Vector *const *columns = batch->columns + layout->key_count;
    for (uint32_t i = 0; i < layout->stream_count; i++) {
        state_set_resize(table->states[i], group_table_count(table));
        if (input == i) state_set_update(table->states[i], scratch, ids, batch->row_count, columns);
        if (input != partial_input(layout)) continue;
        state_set_merge(table->states[i], scratch, ids, batch->row_count, columns);
        columns += layout->streams[i]->partial_types.count;
    }
    arena_rewind(scratch, mark);
}

Batch *group_table_read(GroupTable *table, Arena *arena) {
    const GroupLayout *layout = table->layout;
    uint32_t count = layout->key_count ? group_table_count(table) : 1;
    Batch *batch = batch_new(arena, layout->input_types[partial_input(layout)].count, count);
    for (uint32_t k = 0; k < layout->key_count; k++) batch->columns[k] = group_index_keys(table->index)[k];
    const Vector **partials = batch->columns + layout->key_count;
    for (uint32_t i = 0; count && i < layout->stream_count; i++) {
        state_set_resize(table->states[i], count);
        state_set_read(table->states[i], arena, partials);
        partials += layout->streams[i]->partial_types.count;
    }
    return batch;
}

bool group_table_emit(GroupTable *table, const Exec *exec, Worker *worker, Sink *next) {
    if (group_table_count(table) == 0) return true;
    ArenaMark mark = arena_mark(worker->scratch);
    Batch *partial = group_table_read(table, worker->scratch);
    partial->partition = (uint32_t)worker->sequence;
    bool wanted = group_layout_emit(table->layout, exec, worker, partial, next);
    arena_rewind(worker->scratch, mark);
    group_table_clear(table);
    return wanted;
}

void group_table_clear(GroupTable *table) {
    group_index_clear(table->index);
    for (uint32_t i = 0; i < table->layout->stream_count; i++) state_set_clear(table->states[i]);
}

size_t group_table_bytes(const GroupTable *table) {
    size_t bytes = group_index_bytes(table->index);
    for (uint32_t i = 0; i < table->layout->stream_count; i++) bytes += state_set_bytes(table->states[i]);
    return bytes;
}
