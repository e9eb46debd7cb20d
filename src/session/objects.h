/* The databases, tables and views of the catalog, as a session names them. */
#pragma once

#include "catalog/files.h"
#include "catalog/partition_folders.h"
#include "catalog/store.h"
#include "plan/catalog_ast.h"
#include "session/session.h"

#define CATALOG_NAME "spark_catalog"
#define DEFAULT_DATABASE "default"
#define RETENTION_PROPERTY "miter.retention.partitions"
/* With a column's name after it. A schema of that column in JSON, if it has more metadata than a comment. */
#define METADATA_PROPERTY "miter.metadata."

/* With a partition's folder after it. The partition of an external table is dropped, though its files stay, for as long
 * as the folder's time of modification is the property's value. */
#define DROPPED_PROPERTY "miter.dropped."

/* In lower case. */
typedef struct ObjectName {
    const char *database, *name;
} ObjectName;

typedef struct CatalogObject {
    ObjectName name;
    const StoreEntry *entry; /* NULL for the default database, and for what is not yet stored. */
    const Statement *statement;
    ObjectDefinition definition; /* A table's columns end in its partition columns. */
    bool is_view;
    const char *folder; /* Absolute. */
} CatalogObject;

/* One statement on the catalog. Locks and staged files are on `scope`, which goes when the statement ends. */
typedef struct CatalogRun {
    Execution *execution;
    Query *query;
    Arena *scope;
    const Statement *statement;
    const CatalogStatement *catalog;
} CatalogRun;

ObjectName object_name(Query *query, NameList parts);
const char *database_name(Query *query, NameList parts);
/* `spark_catalog`.`db`.`t` */
const char *object_label(Query *query, ObjectName name);

/* As the parts of a REL_PLAN or REL_ALIAS that RelationSource.find returns, it qualifies the columns. */
NameList object_full_name(Arena *arena, ObjectName name);

const char *warehouse_folder(Query *query);
Store *catalog_read(Query *query, Arena *scope);
Store *catalog_change(Query *query, Arena *scope);

/* NULL if there is none. */
CatalogObject *database_find(Query *query, Store *store, const char *name);
CatalogObject *object_find(Query *query, Store *store, ObjectName name);
/* The same from the catalog alone, though a table's folder may overrule its definition (session/replacement.h). */
CatalogObject *object_find_stored(Query *query, Store *store, ObjectName name);
/* These raise Spark's errors instead. */
CatalogObject *database_require(Query *query, Store *store, const char *name);
CatalogObject *object_require(Query *query, Store *store, ObjectName name);
/* The table that the statement names: no view, and not hidden by a temporary one. */
CatalogObject *table_require(const CatalogRun *run, Store *store);

/* Where a table or database with this definition lies. `parent` is its database's folder, or the warehouse. */
const char *object_folder(Query *query, const ObjectDefinition *definition, const char *parent, const char *name);
FieldList object_fields(Arena *arena, const ObjectDefinition *definition);
FieldList object_partition_fields(Arena *arena, const ObjectDefinition *definition);
/* The property that marks a partition as dropped now. Its value is NULL if the folder has gone. */
Option dropped_property(Query *query, const CatalogObject *table, const char *relative_folder);
bool property_drops_partition(Query *query, const CatalogObject *table, Option property);
/* The partitions that match the names, but for dropped ones. */
PartitionFolderList object_partitions(Query *query, const CatalogObject *table, NameList names);

/* The temporary view that a name stands for, or NULL. */
Definition *temporary_view_find(Execution *execution, NameList name);
/* The views and tables that a name with the same qualifier could stand for. */
NameList object_neighbours(Execution *execution, NameList name);
/* For RelationSource.find: a stored table or view, or NULL. */
const Relation *object_relation(Execution *execution, ObjectName name);
/* The name of a REL_TABLE, with the database of the view that it is part of, if it needs one. */
NameList name_in_view(Execution *execution, NameList name);
/* Makes the tables of execution->syntax, a statement's view, those of the current database. */
void definition_bind_database(Execution *execution, const Statement *statement);

/* The folder names that a PARTITION clause gives: one per partition field, NULL where it has no value. If `values` is
 * given, it gets the literals likewise. */
NameList partition_spec_names(const CatalogRun *run, FieldList fields, PartitionSpec spec, ExprList *values);
bool partition_names_are_complete(NameList names);
