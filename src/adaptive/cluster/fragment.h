/* A fragment is operators that have been put together and not yet run: each of its tasks runs them all, on its own
 * share of the leaves. A dataset is what a fragment left when it ran as a stage. */
#pragma once

#include "adaptive/cluster/cluster.h"
#include "adaptive/cluster/runner.h"
#include "adaptive/cluster/task.h"

/* One run of a plan. */
typedef struct Cluster {
    Driver *driver;
    Exec *exec;
    Query *query;
    Arena *arena; /* Ends with the run. */
    Capacity capacity;
    OptionList settings; /* For tasks. */
    bool cuts_finely;    /* For tests: even a few rows make several tasks. */
    /* A sort that must not cut between rows that agree on its first so many keys. */
    const Step *group_sort;
    uint32_t group_key_count;
} Cluster;

typedef struct Dataset {
    Arena *lease; /* Destroying it frees the parts. */
    bool lasts;   /* It may be read again, so its first reader does not free it. */
    bool varies;  /* Running its tasks again may give other rows. */
    Step *step;   /* What made it, or NULL. */
    LIST(TaskReport) reports;
    uint32_t part_count; /* Per task. */
    uint64_t row_count, bytes;
} Dataset;

/* A bound of a range of integer or string keys. */
typedef struct KeyBound {
    int64_t number;
    const String *text;
} KeyBound;
typedef LIST(KeyBound) KeyBoundList;

/* The task count of a leaf that every task reads whole. */
enum { BROADCAST = 0 };

typedef struct Fragment {
    const Plan *plan; /* This node. Its inputs are replaced by those of the fragment. */
    LIST(struct Fragment *) inputs;
    Step *step;      /* Gets the node's figures; may be NULL. */
    bool is_partial; /* A later stage finishes the step, so these are not its rows. */
    bool varies;     /* As a dataset's. */

    /* The rest is for leaves. */
    uint32_t task_count;
    Scan *scan;
    ColumnFilterList filters; /* Those of a scan, each a LazyFilter. */
    ColumnId ranged_by;       /* Each task of a scan takes a range of this column, and not a run of morsels. */
    KeyBoundList bounds;      /* Where each range but the first starts. */
    IndexList *morsels;       /* Of a scan, per task. */

    Dataset *dataset;
    PartList *parts;    /* Per task. */
    bool is_whole;      /* The tasks read each part once, in order. */
    ExprList hashed_by; /* No two tasks have rows that agree on these. */
} Fragment;

/* fragment.c */

Fragment *fragment_new(Cluster *cluster, const Plan *plan, Step *step, Fragment *input);
uint32_t fragment_task_count(const Fragment *fragment);
bool fragment_any(const Fragment *fragment, bool (*test)(const Fragment *node, const void *context),
                  const void *context);
/* Whether there are only filters and projections, down to one leaf. */
bool fragment_streams(const Fragment *fragment);

typedef LIST(const Fragment *) FragmentList;

typedef struct TaskPlan {
    const Plan *plan;
    FragmentList nodes; /* The plan's, each before its inputs. */
    uint32_t first_partition;
} TaskPlan;

TaskPlan fragment_plan(Cluster *cluster, Arena *arena, const Fragment *fragment, uint32_t task);

/* How many tasks that many bytes should make: a multiple of the slots. */
uint32_t cluster_task_count(const Cluster *cluster, double bytes);
/* For an exchange that is expected to hold that many bytes. */
uint32_t cluster_bucket_count(const Cluster *cluster, double bytes);
/* The size to coalesce so many pieces to. */
uint64_t cluster_task_bytes(const Cluster *cluster, uint64_t bytes, uint32_t piece_count);

/* leaves.c */

/* For a SCAN, RANGE or VALUES step. */
Fragment *leaf_of_source(Cluster *cluster, Step *step, ColumnFilterList filters);
/* Gives all the morsels of such a leaf to one task. */
void leaf_make_single(Cluster *cluster, Fragment *leaf);
Fragment *leaf_of_nothing(Cluster *cluster, ColumnList columns);
/* `like` gives the columns and estimates. The caller fills the parts. */
Fragment *leaf_of_parts(Cluster *cluster, Dataset *dataset, const Plan *like, uint32_t task_count);
/* All the rows, in order, in at most so many tasks; or BROADCAST. */
Fragment *leaf_of_rows(Cluster *cluster, Dataset *dataset, const Plan *like, uint32_t most_tasks);
/* The plan of one task's share. Sets *first_morsel if that is a run of the source's morsels. */
const Plan *leaf_plan(Arena *arena, const Fragment *leaf, uint32_t task, uint32_t *first_morsel);

/* dataset.c */

Dataset *dataset_create(Cluster *cluster, uint32_t part_count);
/* A copy of rows that the driver has. */
Dataset *dataset_of_rows(Cluster *cluster, const RowSet *rows);
/* Rows that stand for it in a PLAN_STAGE. */
RowSet *dataset_as_rows(Exec *exec, Dataset *dataset, ColumnList columns);
/* The parts that have rows, task by task. */
PartList dataset_parts(Arena *arena, const Dataset *dataset);
void dataset_add_bucket(Arena *arena, const Dataset *dataset, uint32_t bucket, PartList *parts);
/* Sizes only. */
Bucket *dataset_buckets(Arena *arena, const Dataset *dataset);
/* Fetches it unless the driver holds it. */
const void *part_data(Query *query, Arena *arena, const Part *part);

/* stage.c */

/* Runs tasks `first` to `end` - 1, and adds their reports to the dataset. */
void stage_run_tasks(Cluster *cluster, Fragment *fragment, Ending ending, uint32_t first, uint32_t end,
                     Dataset *dataset);
/* After its last task: closes the scans, and frees the datasets that only it read. */
void stage_finish(Fragment *fragment);
/* Runs all the tasks, and finishes. */
Dataset *stage_run_all(Cluster *cluster, Fragment *fragment, Ending ending);
/* Likewise, for rows that outlive the run. `map` may be NULL. Rows that are not `checked` may come out otherwise if
 * they are lost and made again, as those of a cache do in Spark. */
Dataset *stage_run_lasting(Cluster *cluster, Fragment *fragment, const PythonMap *map, bool checked);
/* With END_IN_ROWS. A leaf that is a whole dataset needs no tasks. */
Dataset *stage_rows(Cluster *cluster, Fragment *fragment);
/* The same rows in one task. */
Fragment *stage_gather(Cluster *cluster, Fragment *fragment);

/* filters.c */

/* A runtime filter that is made only if a scan in another stage can use it, or the driver can prune by it. */
typedef struct LazyFilter {
    KeyFilter filter; /* Whole only if is_here. */
    Step *join;
    uint32_t side, key;
    Dataset *rows;
    const Part *part; /* NULL until it is made. */
    bool is_here, is_noted;
} LazyFilter;

/* Adds those that a finished side of a join offers to the other. */
void filters_offer(Cluster *cluster, Step *join, uint32_t side, Dataset *rows, Demand *other);
/* Those of a scan's filters that the driver prunes with, made and fetched. */
ColumnFilterList filters_for_pruning(Cluster *cluster, const Plan *scan, ColumnFilterList filters);
/* Makes the filters of the fragment's scans, and drops those that its own joins will make in each task. */
void filters_prepare(Cluster *cluster, Fragment *fragment);
/* The join for an Ending. */
const Plan *join_without_inputs(Cluster *cluster, const Plan *join);

/* key_ranges.c */

/* Where a fragment's column comes from. `leaf` is NULL if it is computed, or may be padded with NULLs. */
typedef struct Origin {
    Fragment *leaf;
    ColumnId column;
} Origin;

Origin fragment_origin(Fragment *fragment, ColumnId column);
/* Cuts the scans of one or two fragments into the same ranges of a column of each, if footers show that each task would
 * then read little more than its share. */
bool fragments_cut_by_key(Cluster *cluster, Fragment *const *fragments, const ColumnId *columns, uint32_t count);
/* Whether no two tasks have rows that agree on the keys, perhaps after such a cut. */
bool fragment_separates(Cluster *cluster, Fragment *fragment, ExprList keys);
/* What keeps the rows of one task's range. */
const Expr *key_range_condition(Arena *arena, const Fragment *leaf, uint32_t task);
