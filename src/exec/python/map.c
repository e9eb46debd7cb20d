#include "exec/python/map.h"

#include "vector/builder.h"
#include "vector/compare.h"

/* More tasks than threads even out their sizes. Without groups each is a partition to the function, so few are tiny. */
enum { TASKS_PER_THREAD = 4, LEAST_PARTITION_ROWS = 16384 };

typedef struct Place {
    uint32_t page, row;
} Place;

typedef struct Mapping {
    Query *query;
    PythonTask task; /* What all tasks have in common. */
    bool grouped;
    const RowSet *input;
    LIST(Place) starts; /* Of each task, and last the end. */
    RowSet *output;
} Mapping;

typedef struct MapTask {
    PythonTask task;
    const Mapping *mapping;
    Worker *worker;
    Place next, end;
    Arena *previous_arena;
    const Batch *previous; /* The keys of the last row sent. */
} MapTask;

static bool same_keys(uint32_t key_count, const Batch *a, uint32_t a_row, const Batch *b, uint32_t b_row) {
    for (uint32_t i = 0; i < key_count; i++)
        if (vector_compare_rows(a->columns[i], a_row, b->columns[i], b_row) != 0) return false;
    return true;
}

static void cut_into_tasks(Mapping *mapping) {
    Arena *arena = mapping->query->arena, *scratch[2] = {arena_create(arena), arena_create(arena)};
    const RowSet *input = mapping->input;
    uint64_t share = input->row_count / ((uint64_t)mapping->query->settings->thread_count * TASKS_PER_THREAD);
    uint64_t wanted = MAX(share, mapping->grouped ? 1 : LEAST_PARTITION_ROWS), taken = 0;
    const Batch *previous = NULL;
    if (input->row_count || !mapping->grouped) list_push(arena, &mapping->starts, (Place){0});
    for (uint32_t page = 0; page < input->pages.count; page++) {
        arena_reset(scratch[page % 2]);
        const Batch *batch = page_store_read(input->store, scratch[page % 2], input->pages.items[page]);
        for (uint32_t row = 0; row < batch->row_count; row++, taken++) {
            if (taken < wanted) continue;
            if (mapping->grouped && same_keys(mapping->task.key_count, row ? batch : previous,
                                              (row ? row : previous->row_count) - 1, batch, row))
                continue;
            list_push(arena, &mapping->starts, (Place){page, row});
            taken = 0;
        }
        previous = batch;
    }
    list_push(arena, &mapping->starts, (Place){input->pages.count});
    arena_destroy(scratch[0]);
    arena_destroy(scratch[1]);
}

static const Batch *mark_groups(MapTask *map, Arena *arena, const Batch *rows) {
    uint32_t key_count = map->task.key_count;
    Vector *starts = vector_new(arena, type_of(TYPE_BOOLEAN), rows->row_count);
    int8_t *flags = starts->values;
    flags[0] = (int8_t)(!map->previous || !same_keys(key_count, map->previous, 0, rows, 0));
    for (uint32_t row = 1; row < rows->row_count; row++)
        flags[row] = (int8_t)!same_keys(key_count, rows, row - 1, rows, row);
    arena_reset(map->previous_arena);
    Batch keys = {rows->row_count, key_count, rows->columns};
    map->previous = batch_copy(map->previous_arena, batch_slice(arena, &keys, rows->row_count - 1, 1));

    Batch *marked = batch_new(arena, rows->column_count + 1, rows->row_count);
    marked->columns[0] = starts;
    for (uint32_t i = 0; i < rows->column_count; i++) marked->columns[i + 1] = rows->columns[i];
    return marked;
}

static const Batch *next_rows(PythonTask *task, Arena *arena) {
    MapTask *map = (MapTask *)task;
    Place start = map->next;
    if (start.page > map->end.page || (start.page == map->end.page && start.row >= map->end.row)) return NULL;
    const RowSet *input = map->mapping->input;
    const Batch *page = page_store_read(input->store, arena, input->pages.items[start.page]);
    const Batch *rows =
        batch_slice(arena, page, start.row, (start.page == map->end.page ? map->end.row : page->row_count) - start.row);
    map->next = (Place){start.page + 1};
    return map->mapping->grouped ? mark_groups(map, arena, rows) : rows;
}

static void keep_rows(PythonTask *task, Arena *arena, const Batch *batch) {
    const MapTask *map = (MapTask *)task;
    RowSet *output = map->mapping->output;
    sink_push_all(output->exec, &output->sink, map->worker, batch);
}

static bool run_task(void *argument, Worker *worker, uint32_t index) {
    const Mapping *mapping = argument;
    MapTask map = {mapping->task,
                   mapping,
                   worker,
                   mapping->starts.items[index],
                   mapping->starts.items[index + 1],
                   arena_create(worker->arena)};
    map.task.index = mapping->output->exec->first_partition + index;
    python_run(mapping->query, worker->arena, &map.task);
    arena_destroy(map.previous_arena);
    return true;
}

RowSet *python_map_run(Exec *exec, const PythonMap *map, const RowSet *input) {
    Arena *arena = exec->arena;
    Mapping mapping = {exec->query,
                       {map->function, .output = columns_fields(arena, map->output), .key_count = map->key_count,
                        .left_count = map->left_count, .next = next_rows, .emit = keep_rows},
                       map->grouped,
                       input,
                       .output = row_set_create(exec, map->output, NULL)};
    if (map->grouped) list_push(arena, &mapping.task.input, (Field){"starts", type_of(TYPE_BOOLEAN)});
    list_extend(arena, &mapping.task.input, columns_fields(arena, map->input));
    cut_into_tasks(&mapping);
    exec_morsels(exec, mapping.starts.count - 1, run_task, &mapping);
    row_set_finish(mapping.output);
    page_store_destroy(input->store);
    return mapping.output;
}
