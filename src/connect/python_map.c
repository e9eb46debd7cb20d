/* mapInPandas, applyInPandas, cogroup and their Arrow forms. The input is computed first, into pages that can spill,
 * and cut into tasks, each of which streams its rows through a worker. The tasks' results keep their order.
 *
 * For groups the input is sorted by its keys, a task never ends inside a group, and the worker gets these columns:
 *     whether the row starts a group; the keys; the input's columns
 * A cogroup's input is the union of its sides, so there they go on with: the right side's columns; whether the row is
 * the right side's. */
#include "connect/convert.h"
#include "connect/python_worker.h"
#include "exec/pages.h"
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
    map.task.index = index;
    python_run(mapping->query, worker->arena, &map.task);
    arena_destroy(map.previous_arena);
    return true;
}

/* What the rewrites know of the step. */
typedef struct Step {
    const PythonFunction *function;
    AstList keys[2], order;
    bool grouped;
    uint32_t left_count;
} Step;

static const Relation *run_map(Query *query, const Relation *relation, const RewriteInput *inputs) {
    Arena *arena = query->arena;
    const Step *step = relation->context;
    FieldList fields = step->function->type->fields;
    if (execution_of(query)->only_plans) return stage_relation(query, NULL, fields);

    Mapping mapping = {query,
                       {step->function, .output = fields, .key_count = step->keys[0].count,
                        .left_count = step->left_count, .next = next_rows, .emit = keep_rows},
                       step->grouped,
                       stage_run(query, inputs[0].plan)};
    if (step->grouped) list_push(arena, &mapping.task.input, (Field){"starts", type_of(TYPE_BOOLEAN)});
    list_extend(arena, &mapping.task.input, columns_fields(arena, inputs[0].plan->output));
    cut_into_tasks(&mapping);
    ColumnList output = {0};
    list_each (field, fields) list_push(arena, &output, column_new(query, field->name, field->type, field->nullable));
    mapping.output = row_set_create(exec_create(query), output, NULL);
    exec_morsels(mapping.output->exec, mapping.starts.count - 1, run_task, &mapping);
    row_set_finish(mapping.output);
    page_store_destroy(mapping.input->store);
    return stage_relation(query, mapping.output, fields);
}

static const Ast *key_column(Arena *arena, uint32_t index) {
    return ast_column(arena, NOWHERE, arena_printf(arena, "group key %u", index));
}

static const Relation *side_rows(Query *query, const Step *step, const RewriteInput *inputs, uint32_t side_count,
                                 uint32_t own) {
    Arena *arena = query->arena;
    AstList items = {0};
    list_each (key, step->keys[own])
        list_push(arena, &items, ast_alias(arena, *key, key_column(arena, items.count)->parts.items[0]));
    for (uint32_t side = 0; side < side_count; side++)
        list_each (column, inputs[side].plan->output)
            list_push(arena, &items,
                      side == own ? ast_of_column(arena, *column)
                                  : ast_alias(arena, ast_literal(arena, NOWHERE, expr_null(arena, column->type)),
                                              column->name));
    if (side_count > 1) list_push(arena, &items, ast_literal(arena, NOWHERE, expr_boolean(arena, own == 1)));
    return select_over(arena, inputs[own].relation, items);
}

static const Relation *sort_groups(Query *query, const Relation *relation, const RewriteInput *inputs) {
    Arena *arena = query->arena;
    Step *step = arena_copy(arena, relation->context, sizeof *step);
    step->left_count = inputs[0].plan->output.count;
    Relation *both = relation_new(arena, REL_UNION, NOWHERE, NULL);
    for (uint32_t side = 0; side < relation->inputs.count; side++)
        list_push(arena, &both->inputs, side_rows(query, step, inputs, relation->inputs.count, side));
    const Relation *rows = both->inputs.count > 1 ? both : both->inputs.items[0];
    Relation *sort = relation_new(arena, REL_SORT, NOWHERE, rows);
    for (uint32_t i = 0; i < step->keys[0].count; i++)
        list_push(arena, &sort->exprs, ast_ascending(arena, key_column(arena, i)));
    list_each (key, step->order)
        list_push(arena, &sort->exprs, (*key)->kind == AST_SORT_KEY ? *key : ast_ascending(arena, *key));
    return rewrite_over(arena, sort->exprs.count ? sort : rows, relation->name, run_map, step);
}

const Relation *convert_python_map(const Converter *converter, const Pb__Rel *rel) {
    Arena *arena = converter->arena;
    Step *step = arena_new(arena, Step);
    step->grouped = rel->kind_case != PB__REL__KIND_MAP_PARTITIONS;
    Relation *relation = rewrite_over(arena, NULL, "PythonMap", step->grouped ? sort_groups : run_map, step);
    const Pb__Udf *udf = NULL;
    if (!step->grouped) {
        udf = rel->map_partitions->function;
        list_push(arena, &relation->inputs, convert_rel(converter, rel->map_partitions->input));
    } else if (rel->kind_case == PB__REL__KIND_GROUP_MAP) {
        const Pb__Rel__GroupMap *group = rel->group_map;
        udf = group->function;
        step->keys[0] = convert_exprs(converter, group->keys, group->n_keys);
        step->order = convert_exprs(converter, group->order, group->n_order);
        list_push(arena, &relation->inputs, convert_rel(converter, group->input));
    } else {
        const Pb__Rel__CogroupMap *cogroup = rel->cogroup_map;
        if (cogroup->n_left_keys != cogroup->n_right_keys)
            error_raise("NUM_COLUMNS_MISMATCH", "Cogroup keys must have same size: %zu != %zu.", cogroup->n_left_keys,
                        cogroup->n_right_keys);
        udf = cogroup->function;
        step->keys[0] = convert_exprs(converter, cogroup->left_keys, cogroup->n_left_keys);
        step->keys[1] = convert_exprs(converter, cogroup->right_keys, cogroup->n_right_keys);
        list_push(arena, &relation->inputs, convert_rel(converter, cogroup->left));
        list_push(arena, &relation->inputs, convert_rel(converter, cogroup->right));
    }
    step->function = (const PythonFunction *)convert_udf(converter, udf);
    if (step->function->type->id != TYPE_STRUCT)
        message_reject("The schema of a function over DataFrames is not a struct.");
    return relation;
}
