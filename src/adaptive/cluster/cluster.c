/* The ends of a plan on a cluster: rows for the driver, rows that stay, and files. */
#include "adaptive/cluster/spread.h"
#include "types/calendar.h"

/* The cluster that miter.test.cluster pretends to have. */
static const Capacity TEST_CAPACITY = {3, 1, 1 << 30};

/* Defaults that depend on the machine are the driver's for time zones, and each node's for the rest. */
static OptionList task_settings(const Cluster *cluster) {
    const Settings *settings = cluster->query->settings;
    Arena *arena = cluster->arena;
    OptionList options = {0};
    list_extend(arena, &options, settings->given);
    list_push(arena, &options, {"spark.sql.session.timeZone", time_zone_name(settings->time_zone)});
    list_push(arena, &options, {"miter.threads", arena_printf(arena, "%lu", cluster->capacity.thread_count)});
    return options;
}

static Cluster cluster_begin(Driver *driver, const Step *root) {
    Query *query = driver->query;
    bool is_test = query->settings->test_cluster;
    Cluster cluster = {driver,
                       driver->exec,
                       query,
                       arena_create(driver->exec->arena),
                       is_test ? TEST_CAPACITY : ray_capacity(query),
                       .cuts_finely = is_test && plan_is_deterministic(root->plan)};
    cluster.settings = task_settings(&cluster);
    return cluster;
}

void cluster_run(Driver *driver, Step *root, Sink *sink) {
    Cluster cluster = cluster_begin(driver, root);
    Dataset *rows = stage_rows(&cluster, spread(&cluster, root, (Demand){0}));
    cluster_emit(driver->exec, dataset_as_rows(driver->exec, rows, root->plan->output), sink);
    arena_destroy(cluster.arena);
}

/* A grouped map's input ends in a sort that starts with the groups' keys, less those that the optimizer found idle. */
static void find_group_sort(Cluster *cluster, Step *step, uint32_t key_count) {
    ColumnList keys = {0};
    list_extend(cluster->arena, &keys, ((ColumnList){step->plan->output.items, key_count}));
    for (; step->plan->kind == PLAN_PROJECT; step = step_input(cluster->query, step, 0)) {
        list_each (key, keys)
            if (key->id) key->id = demand_column(step->plan->exprs.items[columns_find(step->plan->output, key->id)]);
    }
    if (step->plan->kind != PLAN_SORT) return;
    cluster->group_sort = step;
    list_each (key, step->plan->order) {
        if (key->expr->kind != EXPR_COLUMN || columns_find(keys, key->expr->column) < 0) break;
        cluster->group_key_count++;
    }
}

RowSet *cluster_keep(Driver *driver, Step *root, const PythonMap *map) {
    Cluster cluster = cluster_begin(driver, root);
    bool is_grouped = map && map->grouped;
    if (is_grouped) find_group_sort(&cluster, root, map->key_count);
    Fragment *rows = spread(&cluster, root, (Demand){0});
    if (is_grouped && !cluster.group_sort) rows = stage_gather(&cluster, rows);
    Dataset *kept = stage_run_lasting(&cluster, rows, map, false);
    arena_destroy(cluster.arena);
    return dataset_as_rows(driver->exec, kept, map ? map->output : root->plan->output);
}

/* Moves rows so that the tasks' files together are laid out as one machine's would be. */
static Fragment *arrange_for_files(Cluster *cluster, Fragment *rows, const WriteSpec *spec, uint32_t most_tasks) {
    bool counts_per_partition = spec->file_count && !spec->file_per_group && spec->partition_field_count;
    if (spec->order.count == 0 && !counts_per_partition) {
        if (fragment_task_count(rows) <= most_tasks) return rows;
        return leaf_of_rows(cluster, stage_rows(cluster, rows), rows->plan, most_tasks);
    }
    SortKeyList keys = {0};
    for (uint32_t i = spec->fields.count - spec->partition_field_count; i < spec->fields.count; i++)
        list_push(cluster->arena, &keys, {expr_column(cluster->arena, spec->input.items[i]), .nulls_first = true});
    SortKeyList within = {spec->order.items, spec->group_key_count ? spec->group_key_count : spec->order.count};
    if (!counts_per_partition) list_extend(cluster->arena, &keys, within);
    return spread_by_ranges(cluster, rows, keys, most_tasks, false);
}

void cluster_write(Driver *driver, Step *root, FileWrite *write) {
    Cluster cluster = cluster_begin(driver, root);
    const WriteSpec *spec = file_write_spec(write);
    Commit *commit = file_write_commit(write);
    Ending ending = {END_IN_FILES, .write = spec, .staging = path_absolute(cluster.arena, commit_staging(commit)),
                     .shares_file_count = spec->file_count && !spec->file_per_group && !spec->partition_field_count};
    Fragment *rows = arrange_for_files(&cluster, spread(&cluster, root, (Demand){0}), spec,
                                       ending.shares_file_count ? spec->file_count : UINT32_MAX);
    const Dataset *staged = stage_run_all(&cluster, rows, ending);
    list_each (report, staged->reports) {
        list_each (file, report->files)
            file_write_adopt(write, commit_adopt(commit, file->number),
                             file->folder ? arena_strdup(driver->exec->arena, file->folder) : NULL);
    }
    arena_destroy(cluster.arena);
}
