/* Reads JSON files. Each object at the top of a line, or in an array there, is a row. */
#pragma once

#include "format/csv.h"
#include "format/json.h"
#include "format/lines.h"

typedef enum JsonMode { JSON_MODE_UNSET, JSON_FAILFAST, JSON_PERMISSIVE, JSON_DROP_MALFORMED } JsonMode;

typedef struct JsonFileOptions {
    JsonOptions values;
    JsonMode mode;
    const char *corrupt_column;
} JsonFileOptions;

const JsonFileOptions *json_file_options(Arena *arena, const Settings *settings, OptionList options);
/* Raises for fields that JSON cannot be read as. */
void json_file_check_fields(Arena *arena, const JsonFileOptions *options, FieldList fields);

/* As csv_read_split. `wanted` are some of the table's fields, whose structs may lack fields. */
bool json_read_split(const LineFile *file, const JsonFileOptions *options, uint32_t split, FieldList fields,
                     FieldList wanted, uint32_t batch_rows, Arena *scratch, CsvConsumer consume, void *context);

/* The fields that hold every row of the files, sorted by name. */
FieldList json_infer_fields(Query *query, const JsonFileOptions *options, const LineFile *files, uint32_t file_count);
