/* Reads CSV files. A file is cut into splits by size alone, and any thread may read any split, many times. */
#pragma once

#include "base/byte_source.h"
#include "base/options.h"
#include "base/query.h"
#include "vector/vector.h"

typedef struct CsvOptions CsvOptions;
typedef struct CsvFile CsvFile;

bool csv_is_option(const char *key);
/* Raises for a bad value. Passes over keys that are not CSV's. */
const CsvOptions *csv_options(Arena *arena, const Settings *settings, OptionList options);

/* Raises for a field whose type CSV cannot hold. */
void csv_check_types(FieldList fields);

/* Reads the header and matches it to the fields, which are all of the file's columns. With no fields, they are the
 * file's own, as strings. */
CsvFile *csv_open(Arena *arena, const CsvOptions *options, const ByteSource *source, FieldList fields,
                  bool fields_given);
FieldList csv_fields(const CsvFile *file);
uint32_t csv_split_count(const CsvFile *file);
/* From the length of the first lines. */
double csv_estimate_rows(const CsvFile *file);

/* Gets flat vectors that last only for the call. Returns false when further rows are not wanted. */
typedef bool (*CsvConsumer)(void *context, Batch *batch);

/* Gives the records that start in one split, in order, with one column per wanted field. The caller sets the batches'
 * partition and position. Rewinds scratch to where it was. Returns false if the consumer did. */
bool csv_read_split(CsvFile *file, uint32_t split, IndexList wanted, uint32_t batch_rows, Arena *scratch,
                    CsvConsumer consume, void *context);

/* The fields of the files, which were opened with the same ones, typed as all their values allow. */
FieldList csv_infer_types(Query *query, CsvFile *const *files, uint32_t file_count);
