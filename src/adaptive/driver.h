/* The driver walks the plan on one thread. To run a node it makes the node's sink and runs the input into it; a breaker
 * then pushes its own output. So each choice is made when the stages that it depends on have been measured. */
#pragma once

#include "adaptive/step.h"
#include "exec/key_filter.h"

typedef struct SharedRows {
    uint32_t id;
    RowSet *rows;
} SharedRows;

typedef struct Driver {
    Exec *exec;
    Query *query;
    bool measures; /* For EXPLAIN ANALYZE or a profile. */
    LIST(SharedRows) shared;
    Step *root; /* Of the plan, or of the scalar subquery that is running. */
} Driver;

/* An aggregate's offer to take its input clustered, which a join right below it may accept. */
typedef struct ClusterOffer {
    Sink sink; /* Passes rows to `target`. */
    Sink *target;
    Step *aggregate;
    Sink *after_aggregate;
    bool accepted;
} ClusterOffer;

/* A filter on one of the keys that a column holds the code of (func/key_book.h). */
typedef struct CodedFilter {
    ColumnId code;
    uint32_t key;
    const KeyFilter *filter;
} CodedFilter;

/* What the operators above tell those below. */
typedef struct Demand {
    ColumnFilterList filters; /* Rows that fail one of these may be left out. */
    ClusterOffer *offer;
    ColumnList cluster_columns; /* The offer's group keys. */
    bool observes_partitions;
    LIST(CodedFilter) coded_filters;
} Demand;

/* Pushes all the step's rows. */
void driver_run(Driver *driver, Step *step, Demand demand, Sink *sink);
/* As driver_run, for the root of a stage: a piece of the plan that ends in a breaker. */
void driver_run_stage(Driver *driver, Step *step, Demand demand, Sink *sink);
/* For the root of a query or a scalar subquery, on the cluster if there is one. */
void driver_run_root(Driver *driver, Step *root, Metrics *into, Sink *sink);
/* Runs one of the step's inputs into a sink of the step's. */
void driver_run_input(Driver *driver, Step *step, uint32_t index, Demand demand, Sink *sink, bool ends_stage);
/* Runs the scalar subqueries, and returns the plan's root step with their values in their place. */
Step *driver_start(Driver *driver, const Plan *plan);

/* A sink that counts and times what `from` pushes to `to`'s sink, if the driver measures. `to` may be NULL. */
Sink *driver_meter(Driver *driver, Step *from, Step *to, Sink *sink);
/* Likewise, where the sink is no step's. */
Sink *driver_meter_into(Driver *driver, Step *from, Metrics *to, Sink *sink);
/* The morsels that run next are this step's work. */
void driver_enter(Driver *driver, Step *step);

/* The rows of a PLAN_SHARED, with a note, if they have been computed; else NULL. */
RowSet *driver_find_shared(Driver *driver, Step *step);
/* Whether a SORT is a SORT BY that must keep to the partitions of the repartition below it. */
bool sort_keeps_partitions(const Plan *sort, Demand demand);
/* Only for a repartition that the query observes; any other costs nothing. `order` is that of a SORT BY above it. */
void driver_run_repartition(Driver *driver, Step *step, SortKeyList order, Sink *sink);
void driver_run_recursion(Driver *driver, Step *step, Sink *sink);
void driver_run_join(Driver *driver, Step *step, Demand demand, Sink *sink);
/* Runs the join as a merge of two ordered scans if that is possible and pays. */
bool driver_run_presorted(Driver *driver, Step *step, Demand demand, Sink *sink);

/* The scan's column for one of the plan's, if only filters and projections lie between them; else 0. */
ColumnId plan_scan_column(const Plan *plan, ColumnId column);
/* That scan. */
const Plan *plan_scan_below(const Plan *plan);

/* What a node's demand means for one of its inputs. */
Demand demand_for_input(Driver *driver, const Step *step, Demand demand, uint32_t input);
/* Whether one use of a PLAN_SHARED had better run the input for itself, as its filters leave so little of it. */
bool demand_beats_sharing(Driver *driver, Step *shared, Demand demand);
/* The sink to which a join must push, for what demand_for_input asks of its sides to be safe. */
Sink *demand_after_join(Driver *driver, const Step *step, Demand demand, Sink *sink);
/* The column that an expression is, but for a cast between integer types; 0 if there is none. */
ColumnId demand_column(const Expr *expr);
