/* The statements that read or change the catalog, or write files. The conventions are those of ast.h. */
#pragma once

#include "plan/ast.h"

typedef struct ColumnDefinition {
    const char *name;
    const Type *type;    /* NULL in a view, and in PARTITIONED BY where it names another column. */
    uint32_t max_length; /* VARCHAR's; else 0. */
    const char *comment;
} ColumnDefinition;
typedef LIST(ColumnDefinition) ColumnDefinitionList;

/* Of a table, or as much of it as a view, a database or a plain folder has. */
typedef struct ObjectDefinition {
    ColumnDefinitionList columns, partition_columns;
    const char *format; /* NULL for the default. */
    bool is_hive;       /* STORED AS, not USING. */
    const char *location, *comment;
    OptionList options, properties;
    NameList bucket_columns, sort_columns;
    uint32_t bucket_count;
} ObjectDefinition;

typedef struct PartitionValue {
    const char *name;
    const Ast *value; /* NULL where the query gives it. */
} PartitionValue;
typedef LIST(PartitionValue) PartitionSpec;

typedef enum WriteMode { WRITE_APPEND, WRITE_OVERWRITE, WRITE_ERROR_IF_EXISTS, WRITE_IGNORE } WriteMode;

/* Each has the Statement's name, unless it says otherwise. */
typedef enum CatalogAction {
    CATALOG_CREATE_DATABASE, /* definition, if_not_exists */
    CATALOG_DROP_DATABASE,   /* if_exists, cascade */
    CATALOG_USE,
    CATALOG_SHOW_DATABASES,    /* No name. value: a pattern, or NULL */
    CATALOG_SHOW_CURRENT,      /* No name. */
    CATALOG_DESCRIBE_DATABASE, /* `all` for EXTENDED */
    CATALOG_CREATE_TABLE,      /* definition, if_not_exists, replace, external; query for AS, or like */
    CATALOG_CREATE_VIEW,       /* definition, if_not_exists, replace, query, query_text */
    CATALOG_DROP_TABLE,        /* if_exists */
    CATALOG_SHOW_CREATE,
    CATALOG_SHOW_PROPERTIES, /* key, or NULL */
    CATALOG_SHOW_PARTITIONS, /* partitions: one or none */
    CATALOG_SET_PROPERTIES,  /* definition.properties; a NULL value removes one */
    CATALOG_ADD_COLUMNS,     /* definition.columns */
    CATALOG_ADD_PARTITIONS,  /* partitions, if_not_exists */
    CATALOG_DROP_PARTITIONS, /* partitions, if_exists */
    CATALOG_TRUNCATE,        /* partitions: one or none */
    CATALOG_REPAIR,
    CATALOG_ANALYZE, /* No name for ANALYZE TABLES. */
    CATALOG_INSERT,  /* query, mode, columns, by_name, if_not_exists, definition.options; partitions: one or none */
    CATALOG_WRITE_FOLDER, /* No name. query, mode, and definition with its location */
    CATALOG_CACHE,        /* query for AS, lazy */
    CATALOG_UNCACHE,      /* if_exists. No name for CLEAR CACHE. */
} CatalogAction;

typedef struct CatalogStatement {
    CatalogAction action;
    ObjectDefinition definition;
    LIST(PartitionSpec) partitions;
    NameList like;
    WriteMode mode;
    bool cascade, external, by_name, lazy;

} CatalogStatement;

/* `a b`, with backquotes only where they are needed. */
const char *sql_name(Arena *arena, const char *name);
/* The CREATE statement, as SHOW CREATE TABLE prints it and the catalog stores it. view_text is for a view. */
const char *definition_sql(Arena *arena, CatalogAction action, const char *name, const ObjectDefinition *definition,
                           const char *view_text);
