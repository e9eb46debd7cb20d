/* Tables of files: opening one, and what its footers say. */
#pragma once

#include "plan/expr.h"
#include "plan/table.h"

/* Finds the schema, unless one is given. `format` is the name that the user wrote. The table is on the query's arena.
 */
const Table *table_open(Query *query, const char *format, NameList paths, OptionList options, const FieldList *schema);

typedef struct TableSpec {
    const char *name; /* Optional. */
    FileFormat format;
    NameList paths;
    OptionList options;
    const FieldList *schema; /* Optional. */
    /* The schema is complete and ends in the partition fields, so nothing is inferred, and a missing path is empty. */
    bool in_catalog;
    uint32_t partition_field_count;
    NameList excluded; /* The folders of partitions that were dropped but not deleted. */
    /* Optional. Called once the files are chosen, to raise ERROR_FILE_CHANGED if the definition is no longer theirs. */
    void (*confirm)(Query *query, const void *context);
    const void *context;
} TableSpec;

const Table *table_open_spec(Query *query, const TableSpec *spec);

/* The place of the field with this name, or -1. */
int fields_find(const Query *query, FieldList fields, const char *name);

/* Raises for a format that miter lacks. */
FileFormat file_format_find(const char *name);
/* Raises for an option that the format does not have. */
void file_options_check(FileFormat format, OptionList options);

/* An estimate for planning; exact where footers give it. */
double table_row_count(Query *query, const Table *table);

/* Estimates for planning, never for results. */
typedef struct FieldStatistics {
    bool has_range;
    double min, max;       /* Of numbers, dates and timestamps as they are stored; decimals are unscaled. */
    double distinct_count; /* 0 if unknown. */
    double null_fraction;
} FieldStatistics;

FieldStatistics table_field_statistics(Query *query, const Table *table, uint32_t field);

typedef enum FieldOrder {
    ORDER_UNKNOWN,
    ORDER_GUESSED,  /* The ranges of its many row groups do not overlap. */
    ORDER_RECORDED, /* miter sorted the files by it. */
} FieldOrder;

FieldOrder table_field_order(Query *query, const Table *table, uint32_t field);

/* A few thousand values of one field, from the same rows for every field; NULL if they would cost a noticeable share
 * of reading the table. Kept for the query. */
const Vector *table_sample(Query *query, const Table *table, uint32_t field);
