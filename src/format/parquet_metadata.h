/* Parquet's metadata as the reader and writer hold it. The enumerations have the numbers of parquet.thrift. */
#pragma once

#include "format/compression.h"
#include "format/parquet.h"
#include "format/thrift.h"

#define PARQUET_MAGIC "PAR1"
#define PARQUET_SPARK_SCHEMA_KEY "org.apache.spark.sql.parquet.row.metadata"

/* Groups within groups. It keeps every level within a byte. */
enum { PARQUET_MAX_DEPTH = 200 };

typedef enum Physical {
    PHYSICAL_BOOLEAN,
    PHYSICAL_INT32,
    PHYSICAL_INT64,
    PHYSICAL_INT96,
    PHYSICAL_FLOAT,
    PHYSICAL_DOUBLE,
    PHYSICAL_BYTES,
    PHYSICAL_FIXED,
    PHYSICAL_GROUP, /* Not in the format, where a group has no type. */
} Physical;

typedef enum Repetition { REPETITION_REQUIRED, REPETITION_OPTIONAL, REPETITION_REPEATED } Repetition;

/* The members of the LogicalType union. */
typedef enum Logical {
    LOGICAL_NONE,
    LOGICAL_STRING,
    LOGICAL_MAP,
    LOGICAL_LIST,
    LOGICAL_ENUM,
    LOGICAL_DECIMAL,
    LOGICAL_DATE,
    LOGICAL_TIME,
    LOGICAL_TIMESTAMP,
    LOGICAL_INTERVAL,
    LOGICAL_INTEGER,
    LOGICAL_NULL,
    LOGICAL_JSON,
    LOGICAL_BSON,
    LOGICAL_UUID,
    LOGICAL_FLOAT16,
} Logical;

/* The annotations that came before logical types. */
typedef enum Converted {
    CONVERTED_UTF8,
    CONVERTED_MAP,
    CONVERTED_MAP_KEY_VALUE,
    CONVERTED_LIST,
    CONVERTED_ENUM,
    CONVERTED_DECIMAL,
    CONVERTED_DATE,
    CONVERTED_TIME_MILLIS,
    CONVERTED_TIME_MICROS,
    CONVERTED_TIMESTAMP_MILLIS,
    CONVERTED_TIMESTAMP_MICROS,
    CONVERTED_UINT_8,
    CONVERTED_INT_8 = CONVERTED_UINT_8 + 4,
    CONVERTED_INT_16,
    CONVERTED_JSON = CONVERTED_INT_8 + 4,
    CONVERTED_BSON,
    CONVERTED_INTERVAL,
    CONVERTED_NONE,
} Converted;

typedef enum TimeUnit { TIME_MILLIS = 1, TIME_MICROS, TIME_NANOS } TimeUnit;

typedef enum Encoding {
    ENCODING_PLAIN,
    ENCODING_PLAIN_DICTIONARY = 2,
    ENCODING_RLE,
    ENCODING_BIT_PACKED,
    ENCODING_DELTA,
    ENCODING_DELTA_LENGTHS,
    ENCODING_DELTA_PREFIXES,
    ENCODING_DICTIONARY,
    ENCODING_BYTE_STREAM_SPLIT,
} Encoding;

typedef enum PageType { PAGE_DATA_V1, PAGE_INDEX, PAGE_DICTIONARY, PAGE_DATA_V2 } PageType;

/* The calendar that a file's dates or timestamps count in. */
typedef enum Calendar {
    CALENDAR_GREGORIAN,
    CALENDAR_HYBRID,       /* Julian before 15 October 1582, as in Spark 2. */
    CALENDAR_HYBRID_LOCAL, /* Hybrid in a zone other than UTC, whose offsets before 1900 Java's two libraries dispute.
                            */
} Calendar;

/* An element of the schema tree. */
typedef struct ParquetNode {
    const char *name;
    Physical physical;
    Repetition repetition;
    Logical logical;
    uint32_t fixed_length;     /* PHYSICAL_FIXED */
    uint32_t precision, scale; /* LOGICAL_DECIMAL */
    uint32_t integer_bits;     /* LOGICAL_INTEGER */
    bool is_unsigned;          /* LOGICAL_INTEGER */
    TimeUnit unit;             /* LOGICAL_TIMESTAMP */
    bool is_instant;           /* LOGICAL_TIMESTAMP: adjusted to UTC. */
    const Type *interval;      /* If Spark's own schema says that this integer is one. */
    Calendar calendar;
    bool wrong_bounds; /* The writer is known to get this type's minimum and maximum wrong. */

    uint32_t child_count;
    struct ParquetNode *children;
    /* How many nodes from the root to here are not required, and how many are repeated. */
    uint8_t definition_level, repetition_level;
    uint32_t first_leaf, leaf_count;
} ParquetNode;

/* A column as Spark sees it: the groups that only spell out a list or map are gone. */
typedef struct ParquetShape {
    const Type *type;
    const ParquetNode *node;       /* Of a flat column, its leaf. */
    uint8_t definition_level;      /* Below it the value is NULL. */
    uint8_t repetition_level;      /* An entry with this level or a lower one starts a value. */
    uint8_t element_level;         /* Array or map: below this definition level it is empty. */
    struct ParquetShape *children; /* One per field of the type. */
} ParquetShape;

typedef struct FileRange {
    uint64_t offset, length;
} FileRange;

/* One leaf column of one row group. */
typedef struct ParquetChunk {
    Codec codec;
    uint64_t value_count;
    FileRange pages, offset_index, column_index;
    Bytes min, max;
    int64_t null_count, distinct_count;
} ParquetChunk;

_Noreturn void parquet_fail(const char *path, const char *format, ...) PRINTF_LIKE(2);

/* Sets file->fields and file->shapes from the root of the schema tree. */
void parquet_map_schema(Arena *arena, ParquetFile *file, const ParquetNode *root, ParquetNode **leaves);
/* The place of the field with this name, or PARQUET_NO_FIELD. */
int parquet_match_name(const ParquetFile *file, FieldList fields, const char *name, bool case_sensitive);

/* Bytes per value as pages are decoded: a boolean is one, and PHYSICAL_BYTES is a String. */
uint32_t physical_width(const ParquetNode *leaf);
