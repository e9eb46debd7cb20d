/* A query's last sort and repartition decide how its rows lie in files, so they are lifted off the plan and handed to
 * the write. DISTRIBUTE BY k promises only that equal keys lie together. miter keeps that promise with ranges of k and
 * not hashes, wherever the order allows: any footer shows ranges, and a later join or filter on k can use them. */
#include "session/write.h"

#include "adaptive/adaptive.h"
#include "catalog/partition_folders.h"
#include "exec/write.h"
#include "func/func.h"
#include "storage/file_system.h"

/* What the top of a plan asked for. The keys are columns of the plan that is left. */
typedef struct Arrangement {
    Query *query;
    SortKeyList order;
    SortKeyList distribution;
    bool is_sorted, is_distributed;
    bool keeps_order;
    bool is_numbered;        /* The distribution is the number of the file. */
    SortKeyList inner_order; /* Of a SORT BY that is being lifted. */
    uint32_t file_count;
} Arrangement;

/* Makes the key a column of the projection. */
static const Expr *pass_on(Query *query, Plan *project, const Expr *key) {
    for (uint32_t i = 0; i < project->exprs.count; i++)
        if (expr_is_deterministic(key) && expr_equal(project->exprs.items[i], key))
            return expr_column(query->arena, project->output.items[i]);
    Column column = column_new(query, "key", key->type, key->nullable);
    list_push(query->arena, &project->exprs, key);
    list_push(query->arena, &project->output, column);
    return expr_column(query->arena, column);
}

/* A projection that also gives the arrangement's keys, which were expressions over its input. */
static const Plan *project_with_keys(Arrangement *arrangement, const Plan *input, ExprList exprs, ColumnList output) {
    Query *query = arrangement->query;
    Plan *project = plan_project(query->arena, input, (ExprList){0}, (ColumnList){0});
    list_extend(query->arena, &project->exprs, exprs);
    list_extend(query->arena, &project->output, output);
    list_each (key, arrangement->order) key->expr = pass_on(query, project, key->expr);
    list_each (key, arrangement->distribution) key->expr = pass_on(query, project, key->expr);
    return project;
}

static bool ends_in_sort(const Plan *plan) {
    while (plan->kind == PLAN_PROJECT || plan->kind == PLAN_ALIAS || plan->kind == PLAN_FILTER ||
           plan->kind == PLAN_LIMIT)
        plan = plan_input(plan, 0);
    return plan->kind == PLAN_SORT;
}

static const Plan *lift_arrangement(Arrangement *arrangement, const Plan *plan);

static const Plan *lift_sort(Arrangement *arrangement, const Plan *plan) {
    arrangement->is_sorted = true;
    arrangement->inner_order = plan->order;
    const Plan *input =
        plan->within_partitions ? lift_arrangement(arrangement, plan_input(plan, 0)) : plan_input(plan, 0);
    list_extend(arrangement->query->arena, &arrangement->order, plan->order);
    return project_with_keys(arrangement, input, columns_as_exprs(arrangement->query->arena, plan->output),
                             plan->output);
}

static bool orders_agree(SortKeyList a, SortKeyList b) {
    for (uint32_t i = 0; i < MIN(a.count, b.count); i++)
        if (!expr_equal(a.items[i].expr, b.items[i].expr) || a.items[i].descending != b.items[i].descending)
            return false;
    return true;
}

/* The write sorts and cuts the rows itself, unless each range is to be sorted by something else. */
static const Plan *lift_ranges(Arrangement *arrangement, const Plan *plan) {
    Query *query = arrangement->query;
    const Plan *input = plan_input(plan_input(plan, 0), 0);
    arrangement->is_distributed = true;
    arrangement->is_numbered = !orders_agree(arrangement->inner_order, plan->order);
    if (arrangement->is_numbered) {
        Plan *ranges = plan_clone(query->arena, plan);
        if (!ranges->partition_count) ranges->partition_count = query->settings->thread_count;
        input = ranges;
        list_push(query->arena, &arrangement->distribution, {func_call(query, "spark_partition_id", (ExprList){0})});
    } else {
        list_extend(query->arena, &arrangement->distribution, plan->order);
    }
    return project_with_keys(arrangement, input, columns_as_exprs(query->arena, plan->output), plan->output);
}

static const Plan *lift_repartition(Arrangement *arrangement, const Plan *plan) {
    Arena *arena = arrangement->query->arena;
    arrangement->is_distributed = plan->keys.count > 0;
    arrangement->file_count = (uint32_t)MIN(plan->partition_count, INT32_MAX);
    if (plan->order.count) return lift_ranges(arrangement, plan);
    list_each (key, plan->keys) list_push(arena, &arrangement->distribution, {*key, .nulls_first = true});
    return project_with_keys(arrangement, plan_input(plan, 0), columns_as_exprs(arena, plan->output), plan->output);
}

static const Plan *lift_arrangement(Arrangement *arrangement, const Plan *plan) {
    error_check_stack();
    if (plan->kind == PLAN_ALIAS) return lift_arrangement(arrangement, plan_input(plan, 0));
    if (plan->kind == PLAN_SORT && !arrangement->is_sorted) return lift_sort(arrangement, plan);
    if (plan->kind == PLAN_REPARTITION) return lift_repartition(arrangement, plan);
    /* What depends on a row's position must see the rows in their order. */
    if ((plan->kind != PLAN_PROJECT && plan->kind != PLAN_FILTER) || !plan_node_is_deterministic(plan)) {
        arrangement->keeps_order = ends_in_sort(plan);
        return plan;
    }
    const Plan *input = lift_arrangement(arrangement, plan_input(plan, 0));
    if (plan->kind == PLAN_FILTER) return plan_filter(arrangement->query->arena, input, plan->condition);
    return project_with_keys(arrangement, input, plan->exprs, plan->output);
}

static SortKeyList named_keys(Query *query, NameList names, FieldList fields, ExprList values) {
    SortKeyList keys = {0};
    list_each (name, names)
        list_push(query->arena, &keys, {values.items[fields_find(query, fields, *name)], .nulls_first = true});
    return keys;
}

static bool has_key(SortKeyList keys, const Expr *expr) {
    list_each (key, keys)
        if (expr_equal(key->expr, expr)) return true;
    return false;
}

/* Without repeats, and without the partition columns, which are constant in a file. */
static SortKeyList keys_within_partition(Arena *arena, SortKeyList keys, ColumnList partition_columns) {
    SortKeyList kept = {0};
    list_each (key, keys)
        if (columns_find(partition_columns, key->expr->column) < 0 && !has_key(kept, key->expr))
            list_push(arena, &kept, *key);
    return kept;
}

static bool order_starts_with(SortKeyList order, SortKeyList distribution) {
    for (uint32_t i = 0; i < MIN(order.count, distribution.count); i++)
        if (!has_key(distribution, order.items[i].expr)) return false;
    return true;
}

/* Where the order does not keep equal keys together, a hash of them goes before it. */
static const Plan *add_bucket_key(Arrangement *arrangement, const Plan *plan) {
    Query *query = arrangement->query;
    Arena *arena = query->arena;
    if (arrangement->file_count == 0) arrangement->file_count = (uint32_t)query->settings->thread_count;
    ExprList keys = {0};
    list_each (key, arrangement->distribution) list_push(arena, &keys, key->expr);
    const Expr *count = expr_integer(arena, type_of(TYPE_LONG), arrangement->file_count);
    SortKey bucket = {func_call(query, "pmod", EXPRS(arena, func_call(query, "xxhash64", keys), count))};
    arrangement->distribution = (SortKeyList){0};
    list_push(arena, &arrangement->distribution, bucket);
    return project_with_keys(arrangement, plan, columns_as_exprs(arena, plan->output), plan->output);
}

/* Returns the plan that gives spec->input. */
static const Plan *arrange(Arrangement *arrangement, const Plan *plan, WriteSpec *spec) {
    Arena *arena = arrangement->query->arena;
    uint32_t partition_count = spec->partition_field_count;
    ColumnList partition_columns = {plan->output.items + spec->fields.count - partition_count, partition_count};
    arrangement->order = keys_within_partition(arena, arrangement->order, partition_columns);
    arrangement->distribution = keys_within_partition(arena, arrangement->distribution, partition_columns);
    if (arrangement->is_distributed && arrangement->distribution.count == 0) arrangement->file_count = 1;
    SortKeyList order = {0};
    if (!order_starts_with(arrangement->order, arrangement->distribution)) {
        if (!arrangement->is_numbered) plan = add_bucket_key(arrangement, plan);
        list_extend(arena, &order, arrangement->distribution);
        spec->file_per_group = true;
    }
    list_extend(arena, &order, arrangement->order);
    list_extend(arena, &order, arrangement->distribution);
    spec->order = keys_within_partition(arena, order, partition_columns);
    spec->group_key_count = arrangement->distribution.count;
    spec->keeps_order = arrangement->keeps_order;
    spec->file_count = arrangement->file_count;
    spec->input = plan->output;
    return plan;
}

static WriteSpec describe_files(Arena *arena, const ObjectDefinition *definition) {
    WriteSpec spec = {.format = file_format_find(definition->format),
                      .options = definition->options,
                      .fields = object_fields(arena, definition),
                      .partition_field_count = definition->partition_columns.count};
    file_options_check(spec.format, spec.options);
    uint32_t *max_lengths = arena_array(arena, uint32_t, spec.fields.count);
    for (uint32_t i = 0; i < spec.fields.count; i++) {
        max_lengths[i] = definition->columns.items[i].max_length;
        if (max_lengths[i]) spec.max_lengths = max_lengths;
    }
    return spec;
}

typedef struct Writing {
    PlanOutput output;
    FileWrite *files;
    NameList partitions;
} Writing;

static void finish_files(void *context) {
    Writing *writing = context;
    writing->partitions = file_write_finish(writing->files);
}

StagedWrite write_stage(const CatalogRun *run, const char *folder, const ObjectDefinition *definition, const Plan *plan,
                        ExprList values) {
    Query *query = run->query;
    WriteSpec spec = describe_files(query->arena, definition);
    Arrangement arrangement = {query};
    plan = lift_arrangement(&arrangement, plan);
    if (definition->bucket_count) {
        arrangement = (Arrangement){query, named_keys(query, definition->sort_columns, spec.fields, values),
                                    named_keys(query, definition->bucket_columns, spec.fields, values),
                                    .file_count = definition->bucket_count};
    }
    if (arrangement.is_distributed && !arrangement.file_count && query->settings->shuffle_partitions != SETTING_UNSET &&
        !query->settings->coalesce_enabled)
        arrangement.file_count = (uint32_t)query->settings->shuffle_partitions;
    ColumnList output = {0};
    list_each (field, spec.fields) list_push(query->arena, &output, column_new(query, field->name, field->type, true));
    plan = arrange(&arrangement, project_with_keys(&arrangement, plan, values, output), &spec);

    StagedWrite write = {query, folder, definition, commit_begin(query, run->scope, folder)};
    Exec *exec = exec_create(query);
    Writing writing = {{.line = arena_printf(query->arena, "WriteFiles %s %s", file_format_name(spec.format), folder),
                        .finish = finish_files,
                        .context = &writing}};
    spec.metrics = &writing.output.metrics;
    writing.files = file_write_create(exec, &spec, write.commit);
    writing.output.write = writing.files;
    writing.output.sink = file_write_sink(writing.files);
    adaptive_run_into(exec, execution_optimize(run->execution, plan), &writing.output);
    write.partitions = writing.partitions;
    StagedFile *success = commit_create_file(write.commit, run->scope);
    staged_file_close(success);
    commit_add(write.commit, success, "_SUCCESS");
    return write;
}

StagedWrite write_nothing(const CatalogRun *run, const char *folder, const ObjectDefinition *definition) {
    return (StagedWrite){run->query, folder, definition, commit_begin(run->query, run->scope, folder)};
}

static PartitionFolderList list_partitions(const StagedWrite *write, NameList added) {
    return partition_folders(write->query, write->folder,
                             object_partition_fields(write->query->arena, write->definition), added);
}

void write_remove_matching(StagedWrite *write, NameList names) {
    bool names_any = false;
    list_each (name, names) names_any |= *name != NULL;
    if (!names_any) {
        commit_remove(write->commit, "", false);
        write->replaces_all = true;
        return;
    }
    PartitionFolderList folders = list_partitions(write, (NameList){0});
    list_each (folder, folders) {
        if (!partition_folder_matches(folder, names)) continue;
        commit_remove(write->commit, folder->path, false);
        list_push(write->query->arena, &write->emptied, folder->path);
    }
}

/* The end of the run of folders that have the same values as the first. */
static const PartitionFolder *end_of_partition(PartitionFolderList folders, const PartitionFolder *first) {
    const PartitionFolder *end = first;
    while (end < folders.items + folders.count && partition_folder_matches(end, first->names)) end++;
    return end;
}

void write_remove_rewritten(StagedWrite *write) {
    PartitionFolderList folders = list_partitions(write, write->partitions);
    for (const PartitionFolder *first = folders.items, *end; first && first < folders.items + folders.count;
         first = end) {
        end = end_of_partition(folders, first);
        /* New folders come last among their equals. */
        for (const PartitionFolder *folder = first; end[-1].is_new && !folder->is_new; folder++)
            commit_remove(write->commit, folder->path, false);
    }
}

static bool will_have_files(const StagedWrite *write, const PartitionFolder *folder) {
    if (folder->is_new) return true;
    list_each (path, write->emptied)
        if (strcmp(*path, folder->path) == 0) return false;
    return !write->replaces_all &&
           folder_has_data(write->query, path_join(write->query->arena, write->folder, folder->path));
}

/* Empty partitions do not count, and the partition of NULLs has no age. */
static void apply_retention(StagedWrite *write, int64_t kept_count) {
    PartitionFolderList folders = list_partitions(write, write->partitions);
    const PartitionFolder *last_counted = NULL;
    for (uint32_t i = folders.count; i-- > 0;) {
        const PartitionFolder *folder = &folders.items[i];
        if (folder->has_null || (last_counted && partition_folder_matches(folder, last_counted->names))) continue;
        if (kept_count == 0 && folder->is_new) {
            commit_withdraw(write->commit, folder->path);
        } else if (kept_count == 0) {
            commit_remove(write->commit, folder->path, false);
        } else if (will_have_files(write, folder)) {
            last_counted = folder;
            kept_count--;
        }
    }
}

void write_publish(StagedWrite *write) {
    int64_t kept_count = options_count(write->definition->properties, RETENTION_PROPERTY, 0);
    if (kept_count > 0 && write->partitions.count) apply_retention(write, kept_count);
    commit_publish(write->commit);
}
