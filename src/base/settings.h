/* The values of the settings that the engine reads. Their names, defaults and descriptions are one table in
 * session/settings.c. A query sees one unchanging copy. */
#pragma once

#include "base/options.h"

/* In the order of Spark's hint priority. */
typedef enum JoinStrategy {
    JOIN_AUTO,
    JOIN_BROADCAST,
    JOIN_MERGE,
    JOIN_SHUFFLE_HASH,
    JOIN_NESTED_LOOP,
} JoinStrategy;

typedef enum MapKeyPolicy { MAP_KEY_EXCEPTION, MAP_KEY_LAST_WIN } MapKeyPolicy;
typedef enum OverwriteMode { OVERWRITE_STATIC, OVERWRITE_DYNAMIC } OverwriteMode;

typedef struct Settings {
    bool ansi;                        /* spark.sql.ansi.enabled */
    bool case_sensitive;              /* spark.sql.caseSensitive */
    MapKeyPolicy map_key_policy;      /* spark.sql.mapKeyDedupPolicy */
    const struct TimeZone *time_zone; /* spark.sql.session.timeZone */
    const char *local_directory;      /* spark.local.dir */

    const char *warehouse_directory; /* spark.sql.warehouse.dir */
    const char *current_database;    /* spark.sql.catalog.spark_catalog.defaultDatabase, which USE sets */
    OverwriteMode overwrite_mode;    /* spark.sql.sources.partitionOverwriteMode */
    const char *parquet_codec;       /* spark.sql.parquet.compression.codec */
    int64_t max_records_per_file;    /* spark.sql.files.maxRecordsPerFile: 0 for no limit */

    OptionList hadoop;               /* spark.hadoop.*, without that prefix. Some values are secret. */
    int64_t storage_attempts;        /* miter.storage.attempts */
    int64_t storage_timeout_seconds; /* miter.storage.timeoutSeconds */
    int64_t storage_lease_seconds;   /* miter.storage.leaseSeconds */

    int64_t thread_count; /* miter.threads */
    int64_t batch_rows;   /* miter.batchRows: at most BATCH_MAX_ROWS */

    bool rules_enabled;    /* miter.optimizer.rules.enabled */
    bool cbo_enabled;      /* spark.sql.cbo.enabled */
    bool adaptive_enabled; /* spark.sql.adaptive.enabled */
    bool runtime_filters;  /* miter.runtimeFilters.enabled */

    JoinStrategy join_strategy;        /* miter.join.strategy: acts as a hint on each join that has none */
    bool prefer_sort_merge;            /* spark.sql.join.preferSortMergeJoin, false by default */
    int64_t broadcast_threshold_bytes; /* spark.sql.autoBroadcastJoinThreshold: SETTING_UNSET, or -1 for never */
    int64_t shuffle_partitions;        /* spark.sql.shuffle.partitions: SETTING_UNSET by default */
    bool coalesce_enabled;             /* spark.sql.adaptive.coalescePartitions.enabled */
    int64_t advisory_partition_bytes;  /* spark.sql.adaptive.advisoryPartitionSizeInBytes: 1 MB by default */
    bool skew_join_enabled;            /* spark.sql.adaptive.skewJoin.enabled */
    double skew_factor;                /* spark.sql.adaptive.skewJoin.skewedPartitionFactor: 5 by default */
    int64_t skew_threshold_bytes; /* spark.sql.adaptive.skewJoin.skewedPartitionThresholdInBytes: 4 MB by default */

    const char *cluster; /* miter.cluster: ray or ray://HOST:PORT; NULL on one machine */
    OptionList given;    /* What the user set, from which a cluster's workers make the same settings. */

    bool test_cluster;   /* miter.test.cluster: plans run as on a cluster, whose tasks run in this process */
    bool test_serialize; /* miter.test.serialize: each stage and page is written to bytes and read back */
    bool test_spill;     /* miter.test.spill: all that can spill does, however small */
} Settings;

/* The user left the choice to miter. */
#define SETTING_UNSET INT64_MIN
