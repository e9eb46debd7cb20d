/* Runs a query into a table's folder, and commits the files. */
#pragma once

#include "session/objects.h"
#include "storage/commit.h"

typedef struct StagedWrite {
    Query *query;
    const char *folder;
    const ObjectDefinition *definition;
    Commit *commit;

    NameList partitions; /* The folder of each new file. */
    bool replaces_all;
    NameList emptied; /* The partitions whose files the commit removes. */
} StagedWrite;

/* Writes the rows to hidden files. `values` has one expression over the plan per column of the definition. */
StagedWrite write_stage(const CatalogRun *run, const char *folder, const ObjectDefinition *definition, const Plan *plan,
                        ExprList values);
/* For a commit of no new rows. */
StagedWrite write_nothing(const CatalogRun *run, const char *folder, const ObjectDefinition *definition);

/* These need commit_lock. The first two choose what the commit removes. */

/* The partitions that match the names, as partition_spec_names gives them; the whole table if no name is set. */
void write_remove_matching(StagedWrite *write, NameList names);
/* The partitions that got new rows. */
void write_remove_rewritten(StagedWrite *write);
/* Also removes the partitions that the table's retention no longer keeps. */
void write_publish(StagedWrite *write);
