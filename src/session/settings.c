/* The one table of settings. SET, --conf, spark.conf and docs/settings.md all come from it. */
#include "session/settings.h"

#include <errno.h>
#include <stdlib.h>
#include <strings.h>

#include "base/cpu.h"
#include "base/error.h"
#include "base/names.h"
#include "types/calendar.h"
#include "types/number_text.h"
#include "vector/vector.h"

typedef enum SettingKind {
    SETTING_NO_EFFECT, /* Tunes something that miter decides itself or does not have. Any value will do. */
    SETTING_FIXED,     /* Would change results. Only the default, or one of the choices, is accepted. */
    SETTING_CLIENT,    /* Read by the PySpark client, not by the engine. */
    SETTING_BOOLEAN,
    SETTING_COUNT, /* From 1 to `most`. */
    SETTING_BYTES,
    SETTING_NUMBER,
    SETTING_TEXT,
    SETTING_ZONE,
    SETTING_CHOICE, /* An enum, whose names are the choices in order. */
} SettingKind;

typedef struct Setting {
    const char *key;
    SettingKind kind;
    size_t offset;
    const char *default_text; /* NULL where the machine or the query decides. */
    const char *doc;
    int64_t most;
    const char *choices; /* Separated by spaces. */
} Setting;

enum { MAX_THREADS = 1024, MAX_PARTITIONS = 1 << 24 };

#define HADOOP_PREFIX "spark.hadoop."
#define FIELD(name) offsetof(Settings, name)

/* The first entry that matches a key counts. */
static const Setting settings[] = {
    {"spark.sql.ansi.enabled", SETTING_BOOLEAN, FIELD(ansi), "true",
     "Overflow, division by zero and bad casts are errors. When false they give NULL or wrap around, as in Spark 3."},
    {"spark.sql.caseSensitive", SETTING_BOOLEAN, FIELD(case_sensitive), "false", "Column names differ by letter case."},
    {"spark.sql.mapKeyDedupPolicy", SETTING_CHOICE, FIELD(map_key_policy), "EXCEPTION",
     "Whether a repeated key in a new map is an error, or its last value counts.", .choices = "EXCEPTION LAST_WIN"},
    {"spark.sql.session.timeZone", SETTING_ZONE, FIELD(time_zone), NULL,
     "The zone in which timestamps are read and printed: a region or an offset. By default the machine's."},
    {"spark.local.dir", SETTING_TEXT, FIELD(local_directory), NULL,
     "The folder for spill files. By default $TMPDIR, or /tmp."},
    {"spark.sql.warehouse.dir", SETTING_TEXT, FIELD(warehouse_directory), "spark-warehouse",
     "The folder for the catalog and for managed tables."},
    {CURRENT_DATABASE_KEY, SETTING_TEXT, FIELD(current_database), "default", "The current database. USE sets it."},
    {"spark.sql.sources.partitionOverwriteMode", SETTING_CHOICE, FIELD(overwrite_mode), "STATIC",
     "An overwrite replaces all the partitions that it could write, or only those that it does.",
     .choices = "STATIC DYNAMIC"},
    {"spark.sql.parquet.compression.codec", SETTING_TEXT, FIELD(parquet_codec), "snappy",
     "For new Parquet files: snappy, zstd, gzip, lz4 or none."},
    {"spark.sql.files.maxRecordsPerFile", SETTING_BYTES, FIELD(max_records_per_file), "0",
     "The most rows in a new file; 0 for no limit."},
    {"miter.storage.attempts", SETTING_COUNT, FIELD(storage_attempts), "9",
     "How often a request to S3 or HDFS is sent before the statement fails.", 100},
    {"miter.storage.timeoutSeconds", SETTING_COUNT, FIELD(storage_timeout_seconds), "30",
     "A request to S3 or HDFS that moves no byte for this long is sent again.", 3600},
    {"miter.storage.leaseSeconds", SETTING_COUNT, FIELD(storage_lease_seconds), "30",
     "How long a writer's lock on S3 or HDFS outlives the writer.", 3600},
    {"miter.threads", SETTING_COUNT, FIELD(thread_count), NULL, "Threads per query. By default one per core.",
     MAX_THREADS},
    {"miter.cluster", SETTING_TEXT, FIELD(cluster), NULL,
     "Where queries run: ray, ray://HOST:PORT or local. --master sets it. By default as spark.master says."},
    {"miter.batchRows", SETTING_COUNT, FIELD(batch_rows), "4096", "The most rows in a batch.", BATCH_MAX_ROWS},
    {"miter.optimizer.rules.enabled", SETTING_BOOLEAN, FIELD(rules_enabled), "true",
     "Rewrites plans by rule: constant folding, pushdown, inferred predicates and the like."},
    {"spark.sql.cbo.enabled", SETTING_BOOLEAN, FIELD(cbo_enabled), "true", "Orders joins by estimated cost."},
    {"spark.sql.adaptive.enabled", SETTING_BOOLEAN, FIELD(adaptive_enabled), "true",
     "Plans what remains of a query again after each stage, from exact sizes."},
    {"miter.runtimeFilters.enabled", SETTING_BOOLEAN, FIELD(runtime_filters), "true",
     "The keys of a join's finished side filter the scans of its other side."},
    {"miter.join.strategy", SETTING_CHOICE, FIELD(join_strategy), "auto", "Acts as a hint on each join that has none.",
     .choices = "auto broadcast merge shuffle_hash nested_loop"},
    {"spark.sql.join.preferSortMergeJoin", SETTING_BOOLEAN, FIELD(prefer_sort_merge), "false",
     "Joins by sorting and merging unless a side is under the broadcast threshold, which is then 10 MB if unset."},
    {"spark.sql.autoBroadcastJoinThreshold", SETTING_BYTES, FIELD(broadcast_threshold_bytes), NULL,
     "The largest side that is broadcast; -1 for none. By default miter takes the faster strategy."},
    {"spark.sql.shuffle.partitions", SETTING_COUNT, FIELD(shuffle_partitions), NULL,
     "The number of partitions that an exchange starts with. By default miter chooses.", MAX_PARTITIONS},
    {"spark.sql.adaptive.coalescePartitions.enabled", SETTING_BOOLEAN, FIELD(coalesce_enabled), "true",
     "Groups small partitions into one task."},
    {"spark.sql.adaptive.advisoryPartitionSizeInBytes", SETTING_BYTES, FIELD(advisory_partition_bytes), "1MB",
     "The size that partitions are grouped or split to."},
    {"spark.sql.adaptive.skewJoin.enabled", SETTING_BOOLEAN, FIELD(skew_join_enabled), "true",
     "Splits the skewed partitions of a join."},
    {"spark.sql.adaptive.skewJoin.skewedPartitionFactor", SETTING_NUMBER, FIELD(skew_factor), "5.0",
     "A skewed partition is this many times the median, and over the threshold."},
    {"spark.sql.adaptive.skewJoin.skewedPartitionThresholdInBytes", SETTING_BYTES, FIELD(skew_threshold_bytes), "4MB",
     "A smaller partition is never skewed."},
    {"miter.test.serialize", SETTING_BOOLEAN, FIELD(test_serialize), "false",
     "For tests: each stage and page is written to bytes and read back."},
    {"miter.test.cluster", SETTING_BOOLEAN, FIELD(test_cluster), "false",
     "For tests: queries run as on a cluster of three nodes, whose tasks run in this process."},
    {"miter.test.spill", SETTING_BOOLEAN, FIELD(test_spill), "false",
     "For tests: all that can spill does, however small."},

    {"spark.sql.timestampType", SETTING_FIXED, 0, "TIMESTAMP_LTZ"},
    {"spark.sql.storeAssignmentPolicy", SETTING_FIXED, 0, "ANSI"},
    {"spark.sql.crossJoin.enabled", SETTING_FIXED, 0, "true"},
    {"spark.sql.groupByAliases", SETTING_FIXED, 0, "true"},
    {"spark.sql.groupByOrdinal", SETTING_FIXED, 0, "true"},
    {"spark.sql.orderByOrdinal", SETTING_FIXED, 0, "true"},
    {"spark.sql.decimalOperations.allowPrecisionLoss", SETTING_FIXED, 0, "true"},
    {"spark.sql.ansi.doubleQuotedIdentifiers", SETTING_FIXED, 0, "false"},
    {"spark.sql.ansi.enforceReservedKeywords", SETTING_FIXED, 0, "false"},
    {"spark.sql.ansi.relationPrecedence", SETTING_FIXED, 0, "false"},
    {"spark.sql.parser.escapedStringLiterals", SETTING_FIXED, 0, "false"},
    {"spark.sql.parser.quotedRegexColumnNames", SETTING_FIXED, 0, "false"},
    {"spark.sql.files.ignoreCorruptFiles", SETTING_FIXED, 0, "false"},

    {"spark.sql.files.ignoreMissingFiles", SETTING_FIXED, 0, "false", .choices = "false true"},
    {"spark.sql.sources.default", SETTING_FIXED, 0, "parquet"},
    {"spark.sql.sources.partitionColumnTypeInference.enabled", SETTING_FIXED, 0, "true"},

    {"spark.sql.parquet.binaryAsString", SETTING_FIXED, 0, "false"},
    {"spark.sql.parquet.mergeSchema", SETTING_FIXED, 0, "false"},
    {"spark.sql.parquet.int96AsTimestamp", SETTING_FIXED, 0, "true"},
    {"spark.sql.parquet.datetimeRebaseModeIn*", SETTING_FIXED, 0, "CORRECTED"},
    {"spark.sql.parquet.int96RebaseModeIn*", SETTING_FIXED, 0, "CORRECTED"},
    {"spark.sql.legacy.timeParserPolicy", SETTING_FIXED, 0, "CORRECTED", .choices = "CORRECTED EXCEPTION"},
    {"spark.sql.legacy.sizeOfNull", SETTING_FIXED, 0, "true"},
    {"spark.sql.legacy.*", SETTING_FIXED, 0, "false", .choices = "false CORRECTED"},
    {"spark.sql.execution.arrow.useLargeVarTypes", SETTING_FIXED, 0, "false"},
    {"spark.connect.session.planCompression.threshold", SETTING_FIXED, 0, "-1"},
    {"spark.connect.session.planCompression.defaultAlgorithm", SETTING_FIXED, 0, "NONE"},

    {"spark.sql.session.localRelationCacheThreshold", SETTING_CLIENT, 0, "1048576"},
    {"spark.sql.session.localRelationChunkSizeRows", SETTING_CLIENT, 0, "1000000"},
    {"spark.sql.session.localRelationChunkSizeBytes", SETTING_CLIENT, 0, "16777216"},
    {"spark.sql.session.localRelationBatchOfChunksSizeBytes", SETTING_CLIENT, 0, "1073741824"},
    {"spark.sql.execution.arrow.pyspark.enabled", SETTING_CLIENT, 0, "false"},
    {"spark.sql.execution.pandas.convertToArrowArraySafely", SETTING_CLIENT, 0, "true"},
    {"spark.sql.execution.pandas.inferPandasDictAsMap", SETTING_CLIENT, 0, "false"},
    {"spark.sql.execution.pandas.structHandlingMode", SETTING_CLIENT, 0, "legacy"},
    {"spark.sql.execution.pyspark.binaryAsBytes", SETTING_CLIENT, 0, "true"},
    {"spark.sql.execution.pythonUDF.arrow.enabled", SETTING_CLIENT, 0, "false"},
    {"spark.sql.execution.pythonUDTF.arrow.enabled", SETTING_CLIENT, 0, "false"},
    {"spark.sql.pyspark.*", SETTING_CLIENT, 0, "false"},
    {"spark.sql.connect.serverStacktrace.enabled", SETTING_CLIENT, 0, "false"},
    {"spark.sql.repl.eagerEval.enabled", SETTING_CLIENT, 0, "false"},
    {"spark.sql.repl.eagerEval.maxNumRows", SETTING_CLIENT, 0, "20"},
    {"spark.sql.repl.eagerEval.truncate", SETTING_CLIENT, 0, "20"},
    {"spark.python.sql.dataFrameDebugging.enabled", SETTING_CLIENT, 0, "false"},

    {"spark.sql.catalogImplementation", SETTING_NO_EFFECT, 0, "in-memory"},
    {"spark.sql.files.maxPartitionBytes", SETTING_NO_EFFECT, 0, "134217728b"},
    {"spark.sql.broadcastTimeout", SETTING_NO_EFFECT, 0, "300000ms"},
    {"spark.sql.adaptive.*"},
    {"spark.sql.analyzer.*"},
    {"spark.sql.bucketing.*"},
    {"spark.sql.cbo.*"},
    {"spark.sql.codegen.*"},
    {"spark.sql.constraintPropagation.enabled"},
    {"spark.sql.debug.*"},
    {"spark.sql.defaultSizeInBytes"},
    {"spark.sql.exchange.*"},
    {"spark.sql.execution.*"},
    {"spark.sql.files.*"},
    {"spark.sql.hive.convertMetastore*"},
    {"spark.sql.hive.filesourcePartitionFileCacheSize"},
    {"spark.sql.hive.manageFilesourcePartitions"},
    {"spark.sql.hive.metastorePartitionPruning*"},
    {"spark.sql.inMemoryColumnarStorage.*"},
    {"spark.sql.join.*"},
    {"spark.sql.leafNodeDefaultParallelism"},
    {"spark.sql.limit.*"},
    {"spark.sql.maxPlanStringLength"},
    {"spark.sql.metadataCacheTTLSeconds"},
    {"spark.sql.objectHashAggregate.*"},
    {"spark.sql.optimizer.*"},
    {"spark.sql.orc.*"},
    {"spark.sql.parquet.aggregatePushdown"},
    {"spark.sql.parquet.columnarReaderBatchSize"},
    {"spark.sql.parquet.enable*"},
    {"spark.sql.parquet.filterPushdown*"},
    {"spark.sql.parquet.output.*"},
    {"spark.sql.planChangeLog.*"},
    {"spark.sql.shuffle*"},
    {"spark.sql.sort*"},
    {"spark.sql.sources.bucketing.*"},
    {"spark.sql.sources.commitProtocolClass"},
    {"spark.sql.sources.parallelPartitionDiscovery.*"},
    {"spark.sql.statistics.*"},
    {"spark.sql.streaming.*"},
    {"spark.sql.subexpressionElimination.*"},
    {"spark.sql.tungsten.*"},
    {"spark.sql.ui.*"},
    {"spark.sql.windowExec.*"},
};

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static const Setting *find_setting(const char *key) {
    for (const Setting *setting = settings; setting < settings + ARRAY_COUNT(settings); setting++) {
        size_t length = strlen(setting->key);
        if (strncmp(setting->key, key, setting->key[length - 1] == '*' ? length - 1 : length + 1) == 0) return setting;
    }
    return NULL;
}

bool size_parse(const char *text, int64_t *bytes) {
    static const char *const units[][2] = {{"", "b"}, {"k", "kb"}, {"m", "mb"}, {"g", "gb"}, {"t", "tb"}, {"p", "pb"}};
    char *unit = NULL;
    errno = 0;
    int64_t count = strtoll(text, &unit, 10);
    if (errno || unit == text) return false;
    for (size_t i = 0; i < ARRAY_COUNT(units); i++)
        if (strcasecmp(unit, units[i][0]) == 0 || strcasecmp(unit, units[i][1]) == 0)
            return !__builtin_mul_overflow(count, INT64_C(1) << (10 * i), bytes);
    return false;
}

/* The place of the value among the choices, or -1. */
static int find_choice(const char *choices, const char *value) {
    for (int index = 0; *choices; index++) {
        size_t length = strcspn(choices, " ");
        if (length == strlen(value) && strncasecmp(choices, value, length) == 0) return index;
        choices += length + (choices[length] == ' ');
    }
    return -1;
}

/* NULL on success, else what the value should have been. */
static const char *store(Arena *arena, Settings *values, const Setting *setting, const char *text) {
    void *field = (char *)values + setting->offset;
    size_t length = strlen(text);
    int64_t *integer = field;
    switch (setting->kind) {
    case SETTING_BOOLEAN:
        *(bool *)field = strcasecmp(text, "true") == 0;
        return find_choice("true false", text) >= 0 ? NULL : "true or false";
    case SETTING_COUNT:
        if (integer_parse(text, length, integer) && *integer >= 1 && *integer <= setting->most) return NULL;
        return arena_printf(arena, "a whole number from 1 to %lld", (long long)setting->most);
    case SETTING_BYTES:
        if (!size_parse(text, integer)) return "a size such as 64k or 10MB";
        *integer = MAX(*integer, -1);
        return *integer > 0 || setting->offset != FIELD(advisory_partition_bytes) ? NULL : "above 0";
    case SETTING_NUMBER:
        return double_parse(text, length, field) && *(double *)field >= 0 ? NULL : "a number from 0 up";
    case SETTING_TEXT: *(const char **)field = text; return NULL;
    case SETTING_ZONE:
        *(const TimeZone **)field = time_zone_find(text, length);
        return *(const TimeZone **)field ? NULL : "a region such as Europe/Paris or an offset such as +01:00";
    case SETTING_CHOICE:
        *(int *)field = find_choice(setting->choices, text);
        return *(int *)field >= 0 ? NULL : arena_printf(arena, "one of: %s", setting->choices);
    default: return NULL;
    }
}

const char *config_hint(Arena *arena, const char *key) {
    NameList keys = {0};
    for (const Setting *setting = settings; setting < settings + ARRAY_COUNT(settings); setting++)
        if (!strchr(setting->key, '*')) list_push(arena, &keys, setting->key);
    return names_hint(arena, keys, key);
}

static void apply(Arena *arena, Settings *values, const char *key, const char *text) {
    const Setting *setting = find_setting(key);
    if (!setting) {
        if (strstr(key, "hive.metastore.uris"))
            error_raise("UNSUPPORTED_FEATURE.SETTING", "miter cannot use a Hive metastore, which \"%s\" names.", key);
        if (starts_with(key, "spark.sql.") || starts_with(key, "miter."))
            error_raise("UNSUPPORTED_FEATURE.SETTING",
                        "miter has no setting \"%s\", and does not ignore one that may change results. SET -v lists "
                        "those it has.%s",
                        key, config_hint(arena, key));
        return;
    }
    if (setting->kind == SETTING_FIXED &&
        find_choice(setting->choices ? setting->choices : setting->default_text, text) < 0)
        error_raise("UNSUPPORTED_FEATURE.SETTING", "miter supports \"%s\" only as '%s', not '%s'.", key,
                    setting->default_text, text);
    const char *expected = store(arena, values, setting, text);
    if (expected)
        error_raise(setting->kind == SETTING_ZONE ? "INVALID_CONF_VALUE.TIME_ZONE" : "INVALID_CONF_VALUE.TYPE_MISMATCH",
                    "The value '%s' in the config \"%s\" is invalid. It should be %s.", text, key, expected);
}

bool master_is_ray(const char *master) {
    return strcmp(master, "ray") == 0 || starts_with(master, "ray://");
}

/* NULL for this machine alone. */
static const char *choose_cluster(const char *asked, const char *master) {
    if (asked && strcmp(asked, "local") != 0 && !master_is_ray(asked))
        error_raise(
            "INVALID_CONF_VALUE.TYPE_MISMATCH",
            "The value '%s' in the config \"miter.cluster\" is invalid. It should be ray, ray://HOST:PORT or local.",
            asked);
    const char *chosen = asked ? asked : master;
    return chosen && master_is_ray(chosen) ? chosen : NULL;
}

Config config_make(Arena *arena, OptionList given) {
    const char *temporary = getenv("TMPDIR");
    Config config = {arena,
                     .settings = {.time_zone = time_zone_default(),
                                  .local_directory = arena_strdup(arena, temporary && *temporary ? temporary : "/tmp"),
                                  .thread_count = cpu_count(),
                                  .broadcast_threshold_bytes = SETTING_UNSET,
                                  .shuffle_partitions = SETTING_UNSET}};
    for (const Setting *setting = settings; setting < settings + ARRAY_COUNT(settings); setting++)
        if (setting->default_text) store(arena, &config.settings, setting, setting->default_text);
    list_each (option, given) {
        Option copy = {arena_strdup(arena, option->key), arena_strdup(arena, option->value)};
        apply(arena, &config.settings, copy.key, copy.value);
        list_push(arena, &config.given, copy);
        /* Spark hands Hadoop a session's settings also without the prefix. */
        const char *key = starts_with(copy.key, HADOOP_PREFIX) ? copy.key + strlen(HADOOP_PREFIX) : copy.key;
        if (starts_with(key, "fs.") || starts_with(key, "dfs."))
            list_push(arena, &config.settings.hadoop, {key, copy.value});
    }
    config.settings.given = config.given;
    config.settings.cluster = choose_cluster(config.settings.cluster, options_find(config.given, "spark.master"));
    return config;
}

OptionList config_change(Arena *arena, OptionList given, const char *key, const char *value) {
    OptionList changed = {0};
    list_each (option, given)
        if (strcmp(option->key, key) < 0) list_push(arena, &changed, *option);
    if (value) list_push(arena, &changed, (Option){key, value});
    list_each (option, given)
        if (strcmp(option->key, key) > 0) list_push(arena, &changed, *option);
    return changed;
}

const char *config_get(Arena *arena, const Config *config, const char *key) {
    list_each (option, config->given)
        if (strcmp(option->key, key) == 0) return option->value;
    const Setting *setting = find_setting(key);
    if (!setting || setting->default_text || setting->kind < SETTING_BOOLEAN)
        return setting ? setting->default_text : NULL;
    const void *field = (const char *)&config->settings + setting->offset;
    if (setting->kind == SETTING_ZONE) return time_zone_name(*(const TimeZone *const *)field);
    if (setting->kind == SETTING_TEXT) return *(const char *const *)field ? *(const char *const *)field : "local";
    int64_t value = *(const int64_t *)field;
    /* Jobs compute with these two, so an unset one reads as it does in Spark. */
    if (value == SETTING_UNSET) return setting->kind == SETTING_BYTES ? "10485760b" : "200";
    return arena_printf(arena, "%lld", (long long)value);
}

static const char *describe(const Setting *setting) {
    if (setting && setting->doc) return setting->doc;
    if (setting && setting->kind == SETTING_FIXED) return "Fixed: a value that would change results is refused.";
    return setting && setting->kind == SETTING_CLIENT ? "Read by the PySpark client." : "Has no effect.";
}

bool setting_at(uint32_t index, SettingInfo *info) {
    if (index >= ARRAY_COUNT(settings)) return false;
    *info = (SettingInfo){settings[index].key, settings[index].default_text, describe(&settings[index])};
    return true;
}

const char *setting_doc(const char *key) {
    return describe(find_setting(key));
}
