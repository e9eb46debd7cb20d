/* One way to read and write the formats that hold records as text: CSV, JSON and plain text. */
#pragma once

#include "base/buffer.h"
#include "format/csv.h"

/* A format with its options. */
typedef struct RecordFormat RecordFormat;

/* `name` is csv, json or text. */
bool record_is_option(const char *name, const char *key);
/* Raises for an option's bad value. */
const RecordFormat *record_format(Arena *arena, const Settings *settings, const char *name, OptionList options);
/* Raises for fields that the format cannot hold. */
void record_check_fields(Arena *arena, const RecordFormat *format, FieldList fields);

/* Whether record_infer_fields needs every file, and not just one. */
bool record_infers_from_all(const RecordFormat *format);
/* On the query's arena. `model` gives the names of CSV columns. */
FieldList record_infer_fields(Query *query, const RecordFormat *format, const ByteSource *model,
                              const ByteSource *const *sources, uint32_t source_count);

typedef struct RecordFile RecordFile;

/* False for a file that record_open has to decode as a whole. */
bool record_is_streamed(const RecordFormat *format, const ByteSource *source);
RecordFile *record_open(Arena *arena, const RecordFormat *format, const ByteSource *source, FieldList fields,
                        bool fields_given);
bool record_file_is_streamed(const RecordFile *file, const ByteSource *source);
uint32_t record_split_count(const RecordFile *file);
double record_estimate_rows(const RecordFile *file, Arena *scratch);

/* Some of a file's fields. */
typedef struct RecordColumns {
    IndexList places;
    FieldList fields; /* Their structs may lack fields. */
} RecordColumns;

/* As csv_read_split. */
bool record_read_split(RecordFile *file, uint32_t split, RecordColumns wanted, uint32_t batch_rows, Arena *scratch,
                       CsvConsumer consume, void *context);

/* Such as .json or .csv.gz. */
const char *record_file_extension(Arena *arena, const RecordFormat *format);
void record_write_header(Buffer *out, const RecordFormat *format, FieldList fields);
/* Appends one line per row. The columns may have any form. */
void record_write_rows(Buffer *out, Arena *scratch, const RecordFormat *format, FieldList fields, const Batch *batch);
