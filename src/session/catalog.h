/* Runs the statements of plan/catalog_ast.h, and the catalog's part of a few others. */
#pragma once

#include "session/objects.h"

void catalog_run(Execution *execution, const Statement *statement);

/* For DROP VIEW and DESCRIBE: false if the name is no stored table or view. */
bool catalog_drop_view(Execution *execution, const Statement *statement);
bool catalog_describe(Execution *execution, const Statement *statement);
/* DESCRIBE name column, where the column is the key. */
void catalog_describe_column(Execution *execution, const Statement *statement);
/* Adds the rows of SHOW TABLES or SHOW VIEWS for a database. */
void catalog_list(Execution *execution, const Statement *statement, NameList *cells);

/* The cached rows of a table or view, brought up to date; NULL if it is not cached. */
const Relation *cache_relation(Execution *execution, NameList name);
void cache_forget(Execution *execution, NameList name);
bool cache_holds(Execution *execution, NameList name);
/* An execution of its own, on the definition's arena, so that its result outlives the statement that made it. */
Execution *cache_start_inner(Execution *outer, Definition *definition);
/* All that the rows of what it has analyzed depend on, but for the views that it used before `first_view`. */
const char *cache_fingerprint(Execution *inner, uint32_t first_view);

/* The parts of catalog_run. */

/* session/define.c */
void run_create_database(const CatalogRun *run);
void run_drop_database(const CatalogRun *run);
void run_create_table(const CatalogRun *run);
void run_create_stored_view(const CatalogRun *run);
void run_drop_table(const CatalogRun *run);
/* Checks a changed definition, and stores it. */
void table_redefine(Query *query, Store *store, ObjectName name, ObjectDefinition definition);
/* The definition of files that hold a plan's columns, as `given` arranges them, and the values for its columns. */
ObjectDefinition definition_for_plan(Query *query, ObjectDefinition given, const Plan *plan, ExprList *values);

/* session/insert.c */
void run_insert(const CatalogRun *run);
void run_write_folder(const CatalogRun *run);

/* session/alter.c */
void run_alter_table(const CatalogRun *run);
void run_add_partitions(const CatalogRun *run);
void run_remove_partitions(const CatalogRun *run);
void run_repair(const CatalogRun *run);

/* session/inspect.c */
void run_show_databases(const CatalogRun *run);
void run_describe_database(const CatalogRun *run);
void run_show_create(const CatalogRun *run);
void run_show_properties(const CatalogRun *run);
void run_show_partitions(const CatalogRun *run);
/* The partition fields of a table that must have some. */
FieldList require_partitions(Query *query, const CatalogObject *table, const char *class_name);

/* session/cache.c */
void run_cache(const CatalogRun *run);
void run_uncache(const CatalogRun *run);
