/* Runs a plan on a cluster. docs/cluster.md describes how.
 *
 * The driver walks the plan as on one machine, but puts operators together into fragments (fragment.h) in place of
 * running them. Where rows must move, it runs the fragment as a stage of tasks (task.h), each of which is the ordinary
 * engine on a share of the input. A runner (runner.h) takes tasks to the machines and keeps their outputs there. What
 * they report of those outputs decides the next stage. */
#pragma once

#include "adaptive/driver.h"
#include "exec/python/map.h"
#include "exec/write.h"

static inline bool cluster_is_used(const Settings *settings) {
    return settings->cluster || settings->test_cluster;
}

/* These take the root step that driver_start gave. */

/* Brings the rows to a sink on the driver, in order. */
void cluster_run(Driver *driver, Step *root, Sink *sink);
/* Leaves the rows on the cluster, for as long as the driver's arena lasts, after a function over them unless `map` is
 * NULL. The result has `spread` and no pages. */
RowSet *cluster_keep(Driver *driver, Step *root, const PythonMap *map);
/* Has the tasks stage the files, and hands those of one attempt at each task to the write. */
void cluster_write(Driver *driver, Step *root, FileWrite *write);

/* Brings kept rows to a sink on the driver. */
void cluster_emit(Exec *exec, const RowSet *rows, Sink *sink);
/* Frees rows, wherever they are. */
void cluster_free_rows(const RowSet *rows);
