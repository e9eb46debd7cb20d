/* Reads Parquet files. Every length, offset and index in a file is checked: damage raises FAILED_READ_FILE, naming it.
 * A ParquetFile never changes once opened, so threads share it; a ParquetReader belongs to one thread. */
#pragma once

#include "base/byte_source.h"
#include "vector/vector.h"

typedef struct ParquetProperty {
    const char *key, *value;
} ParquetProperty;
typedef LIST(ParquetProperty) ParquetPropertyList;

typedef struct ParquetRowGroup {
    uint64_t row_count;
    uint64_t compressed_bytes;
    struct ParquetChunk *chunks; /* One per leaf column. */
} ParquetRowGroup;

typedef struct ParquetFile {
    const char *path;
    uint64_t size_bytes;
    FieldList fields; /* The top-level columns with Spark's types. All are nullable, as in Spark. */
    uint64_t row_count;
    uint32_t row_group_count;
    ParquetRowGroup *row_groups;
    ParquetPropertyList properties; /* The footer's key-value metadata. */

    struct ParquetShape *shapes; /* One per field. */
    uint32_t leaf_count;
    const struct NameIndex *field_names;
} ParquetFile;

/* Reads the footer onto the arena. The result does not keep the source. */
const ParquetFile *parquet_open(Arena *arena, const ByteSource *source);
/* A value of the footer's key-value metadata, or NULL. */
const char *parquet_property(const ParquetFile *file, const char *key);

enum { PARQUET_NO_FIELD = -1 };

/* The place in file->fields of the column with this name, or PARQUET_NO_FIELD. Raises if several match, or if its
 * values cannot be read as wanted->type without loss. */
int parquet_find_field(const ParquetFile *file, const Field *wanted, bool case_sensitive);

/* What a footer or page index claims about some rows of one column, in the type that they are read as. */
typedef struct ParquetStatistics {
    uint64_t row_count;
    int64_t null_count;     /* -1 if unknown. */
    int64_t distinct_count; /* 0 if unknown. */
    bool has_range;         /* The values that are neither NULL nor NaN lie within the bounds, which need not occur. */
    int128_t min_int, max_int;     /* STORAGE_INT and decimals. */
    double min_double, max_double; /* FLOAT and DOUBLE. NaN may be present whatever these say. */
    String min_string, max_string; /* STRING and BINARY. They point into the footer or index. */
} ParquetStatistics;

/* `field` is what parquet_find_field gave for `type`; PARQUET_NO_FIELD gives all NULL. */
ParquetStatistics parquet_statistics(const ParquetFile *file, uint32_t row_group, int field, const Type *type);

typedef struct ParquetPage {
    uint64_t first_row; /* Within the row group. */
    ParquetStatistics statistics;
} ParquetPage;
typedef LIST(ParquetPage) ParquetPageList;

/* Reads the page index of one flat column. Empty if the file has none. */
ParquetPageList parquet_page_statistics(Arena *arena, const ParquetFile *file, const ByteSource *source,
                                        uint32_t row_group, int field, const Type *type);

/* The size in the file of one column of one row group. */
uint64_t parquet_field_bytes(const ParquetFile *file, uint32_t row_group, int field);

/* Adds the bytes that a reader of that column as `type` needs, and optionally those of its page index. */
void parquet_field_ranges(Arena *arena, const ParquetFile *file, uint32_t row_group, int field, const Type *type,
                          bool with_index, ByteRangeList *ranges);

/* Reads one column, of one row group after another, into buffers that it reuses. */
typedef struct ParquetReader ParquetReader;

/* The buffers are freed with the arena. case_sensitive is for the names of nested fields. */
ParquetReader *parquet_reader_create(Arena *arena, const Type *type, bool case_sensitive);
/* Turns to a row group of any file, without reading yet. `field` is what parquet_find_field gave for the reader's type;
 * with PARQUET_NO_FIELD every row is NULL. The source must stay open while rows are read. */
void parquet_reader_start(ParquetReader *reader, const ParquetFile *file, const ByteSource *source, uint32_t row_group,
                          int field);

/* Some rows of a row group. */
typedef struct ParquetRows {
    uint64_t first;
    uint32_t span;        /* The rows lie in first to first + span - 1. From 1 to BATCH_MAX_ROWS. */
    const uint32_t *rows; /* Ascending, counted from first; NULL for the whole span. */
    uint32_t count;       /* How many are wanted: span if rows is NULL. At least 1. */
} ParquetRows;

/* The wanted rows, as a vector of wanted.count rows in any form. Each call starts at or after the end of the last
 * one's span; pages that hold no wanted row are skipped without being read. The result lasts until scratch is rewound
 * or the reader is used again, and may point to wanted.rows. */
const Vector *parquet_read(ParquetReader *reader, Arena *scratch, ParquetRows wanted);
