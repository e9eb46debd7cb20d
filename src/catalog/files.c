/* Opens a table: checks its options, and finds its partition columns and its schema. */
#include <strings.h>

#include "base/buffer.h"
#include "catalog/delta.h"
#include "catalog/layout.h"
#include "catalog/table_state.h"
#include "format/metadata.h"
#include "format/parquet_metadata.h"

static const char *const common_options[] = {
    "path",        "basePath",          "recursiveFileLookup",    "pathGlobFilter", "ignoreMissingFiles", "mergeSchema",
    "compression", "maxRecordsPerFile", "partitionOverwriteMode", "timeZone",       "ignoreCorruptFiles",
};

FileFormat file_format_find(const char *name) {
    for (FileFormat format = FORMAT_PARQUET; format <= FORMAT_TEXT; format++)
        if (strcasecmp(name, file_format_name(format)) == 0) return format;
    if (strcasecmp(name, "delta") == 0)
        error_raise("UNSUPPORTED_FEATURE.TABLE_OPERATION",
                    "Delta tables can only be read, by path or through a temporary view.");
    error_raise("DATA_SOURCE_NOT_FOUND",
                "The data source `%s` is not supported. Use parquet, csv, json, text or delta.", name);
}

void file_options_check(FileFormat format, OptionList options) {
    list_each (option, options) {
        bool known = format != FORMAT_PARQUET && record_is_option(file_format_name(format), option->key);
        for (size_t i = 0; i < ARRAY_COUNT(common_options); i++)
            known |= strcasecmp(common_options[i], option->key) == 0;
        if (!known)
            error_raise("INVALID_OPTIONS", "The %s option `%s` is unknown or not supported.", file_format_name(format),
                        option->key);
    }
    if (options_boolean(options, "ignoreCorruptFiles", false))
        error_raise("INVALID_OPTIONS", "The option `ignoreCorruptFiles` is not supported: it would drop rows unseen.");
}

/* What one look at the folders shows. */
typedef struct Discovery {
    Snapshot *snapshot;
    const TableSpec *spec;
    ListedFile *last_file;
    FieldList partition_fields;
} Discovery;

static bool was_written_as_string(Query *query, ListedFile *file, FileFormat format, const char *name) {
    return format == FORMAT_PARQUET && layout_has_string_partition(listed_file_footer(query, file), name);
}

static const Type *partition_type(const Discovery *discovery, Arena *scratch, FolderList folders, uint32_t level) {
    Query *query = discovery->snapshot->query;
    const FieldList *schema = discovery->spec->schema;
    const char *name = discovery->partition_fields.items[level].name;
    int given = schema ? fields_find(query, *schema, name) : -1;
    if (given >= 0) return schema->items[given].type;
    bool was_string = was_written_as_string(query, discovery->last_file, discovery->spec->format, name);
    return partitions_infer_type(query, scratch, folders, level, was_string);
}

/* Lists every level but the last, since a type depends on all the names. */
static void discover(void *context, Arena *scratch) {
    Discovery *discovery = context;
    Snapshot *snapshot = discovery->snapshot;
    FolderList folders = listing_roots(snapshot->listing);
    FieldList *fields = &discovery->partition_fields;
    *fields = (FieldList){0};
    const Folder *last = partitions_find_last(snapshot, scratch, folders, &discovery->last_file);
    if (!last) {
        discovery->last_file = NULL;
        return;
    }
    list_each (name, last->names) {
        if (fields_find(snapshot->query, *fields, name->key) >= 0)
            error_raise("COLUMN_ALREADY_EXISTS", "The partition column `%s` occurs twice in %s.", name->key,
                        last->path);
        list_push(scratch, fields, {name->key, NULL, true});
    }
    for (uint32_t level = 0; level < fields->count; level++) {
        folders = partitions_descend(snapshot, scratch, folders, *fields, level);
        fields->items[level].type = partition_type(discovery, scratch, folders, level);
    }
    /* Before the file can be dropped from the listing. */
    if (discovery->spec->format == FORMAT_PARQUET && !discovery->spec->schema)
        listed_file_footer(snapshot->query, discovery->last_file);
}

/* Sets the table's fields. Those of the files that are also partition columns are left out. */
static void set_fields(Query *query, Table *table, FieldList data_fields, FieldList partition_fields) {
    FieldList fields = {0};
    list_each (field, data_fields) {
        if (fields_find(query, partition_fields, field->name) < 0)
            list_push(query->arena, &fields, {field->name, field->type, true, field->metadata});
    }
    list_each (field, partition_fields) {
        list_push(query->arena, &fields, {field->name, type_copy(query->arena, field->type), true, field->metadata});
    }
    table->fields = fields;
    table->partition_field_count = partition_fields.count;
}

/* The narrowest type that holds every value of both, or NULL. */
static const Type *merge_types(Arena *arena, const Type *a, const Type *b) {
    if (type_equal(a, b) || b->id == TYPE_NULL) return a;
    if (a->id == TYPE_NULL) return b;
    if ((type_is_integral(a) && type_is_integral(b)) || (type_is_floating(a) && type_is_floating(b)))
        return a->id > b->id ? a : b;
    if (a->id != TYPE_DECIMAL || b->id != TYPE_DECIMAL) return NULL;
    int scale = MAX(a->scale, b->scale), precision = MAX(a->precision - a->scale, b->precision - b->scale) + scale;
    return precision <= DECIMAL_MAX_PRECISION ? type_decimal(arena, (uint32_t)precision, (uint32_t)scale) : NULL;
}

static void merge_fields(Query *query, FieldList *merged, FieldList fields, const char *path) {
    list_each (field, fields) {
        int place = fields_find(query, *merged, field->name);
        if (place < 0) {
            list_push(query->arena, merged, *field);
            continue;
        }
        const Type *known = merged->items[place].type, *type = merge_types(query->arena, known, field->type);
        if (!type)
            error_raise("CANNOT_MERGE_SCHEMAS", "The column `%s` is %s in the file %s, but %s in an earlier one.",
                        field->name, type_sql(query->arena, field->type), path, type_sql(query->arena, known));
        merged->items[place].type = type;
    }
}

static FieldList footer_fields(Query *query, const ParquetFile *footer) {
    return metadata_adopt(query->arena, footer->fields, parquet_property(footer, PARQUET_SPARK_SCHEMA_KEY));
}

static FieldList merge_parquet_schemas(Query *query, const Table *table) {
    TableFileList files = snapshot_select(query, table, (PartitionFilter){0}).files;
    table_files_fetch_footers(table, files);
    FieldList merged = {0};
    list_each (file, files)
        merge_fields(query, &merged, footer_fields(query, table_file_parquet(table, *file)), (*file)->source->path);
    return merged;
}

static FieldList infer_record_schema(Query *query, const Table *table, const ListedFile *last_file) {
    const RecordFormat *format = table->snapshot->records;
    TableFileList files = {0};
    if (record_infers_from_all(format)) files = snapshot_select(query, table, (PartitionFilter){0}).files;
    const ByteSource **sources = arena_array(query->arena, const ByteSource *, files.count);
    for (uint32_t i = 0; i < files.count; i++) sources[i] = files.items[i]->source;
    FieldList fields =
        record_infer_fields(query, format, last_file ? &last_file->handle.source : NULL, sources, files.count);
    for (uint32_t i = 0; table->format == FORMAT_JSON && i < fields.count; i++) {
        const Field *first = &fields.items[fields_find(query, fields, fields.items[i].name)];
        if (first != &fields.items[i])
            error_raise("COLUMN_ALREADY_EXISTS",
                        "The keys `%s` and `%s` in %s differ only in letter case. Set spark.sql.caseSensitive to true.",
                        first->name, fields.items[i].name, table->paths.items[0]);
    }
    return fields;
}

static FieldList infer_schema(Query *query, const Table *table, ListedFile *last_file) {
    FieldList fields = {0};
    if (table->format == FORMAT_TEXT || (last_file && table->snapshot->records)) {
        fields = infer_record_schema(query, table, last_file);
    } else if (last_file && options_boolean(table->options, "mergeSchema", false)) {
        fields = merge_parquet_schemas(query, table);
    } else if (last_file) {
        table->snapshot->schema_path = last_file->path;
        return footer_fields(query, listed_file_footer(query, last_file));
    }
    if (fields.count == 0)
        error_raise("UNABLE_TO_INFER_SCHEMA", "There is no %s data at %s to take a schema from.",
                    file_format_name(table->format), table->paths.items[0]);
    return fields;
}

static void find_fields(Query *query, Table *table, const TableSpec *spec) {
    if (spec->in_catalog) {
        table->fields = *spec->schema;
        table->partition_field_count = spec->partition_field_count;
        return;
    }
    Arena *scratch = arena_create(query->arena);
    Discovery discovery = {table->snapshot, spec};
    listing_peek(table->snapshot->listing, scratch, discover, &discovery);
    /* Inference may list all the files, for which the partition fields must be known. */
    set_fields(query, table, (FieldList){0}, discovery.partition_fields);
    FieldList fields = spec->schema ? *spec->schema : infer_schema(query, table, discovery.last_file);
    set_fields(query, table, fields, discovery.partition_fields);
    if (table->snapshot->records) record_check_fields(scratch, table->snapshot->records, table_data_fields(table));
    /* A header that repeats a partition column has a name that the data fields lack. */
    if (spec->format == FORMAT_CSV && table_data_fields(table).count < fields.count) table->schema_given = true;
    arena_destroy(scratch);
}

static void add_key_part(Buffer *key, const char *text) {
    buffer_printf(key, "%zu:%s", text ? strlen(text) : 0, text ? text : "");
}

static ListingOptions listing_options(Arena *arena, const TableSpec *spec) {
    const char *base_path = options_find(spec->options, "basePath");
    ListingOptions options = {.base_path = base_path ? path_normal(arena, base_path) : NULL,
                              .name_filter = options_find(spec->options, "pathGlobFilter"),
                              .recursive = options_boolean(spec->options, "recursiveFileLookup", false),
                              .excluded = spec->excluded,
                              .may_be_missing = spec->in_catalog};
    list_each (path, spec->paths) list_push(arena, &options.paths, path_normal(arena, *path));
    return options;
}

static void set_keys(Snapshot *snapshot, const TableSpec *spec, ListingOptions options) {
    Arena *arena = snapshot->query->arena;
    Buffer key = {arena};
    list_each (path, options.paths) add_key_part(&key, *path);
    buffer_printf(&key, "|%d%d", options.recursive, options.may_be_missing);
    list_each (path, options.excluded) add_key_part(&key, *path);
    add_key_part(&key, options.base_path);
    add_key_part(&key, options.name_filter);
    snapshot->listing_key = arena_strdup(arena, buffer_text(&key));
    add_key_part(&key, file_format_name(spec->format));
    add_key_part(&key, spec->name);
    add_key_part(&key, spec->schema ? type_name(arena, type_struct(arena, *spec->schema)) : NULL);
    list_each (option, spec->options) {
        add_key_part(&key, option->key);
        add_key_part(&key, option->value);
    }
    snapshot->table_key = buffer_text(&key);
}

const Table *table_open_spec(Query *query, const TableSpec *spec) {
    Arena *arena = query->arena;
    file_options_check(spec->format, spec->options);
    ListingOptions options = listing_options(arena, spec);
    Snapshot *snapshot = arena_new(arena, Snapshot);
    *snapshot = (Snapshot){.query = query, .confirm = spec->confirm, .context = spec->context};
    set_keys(snapshot, spec, options);
    for (const Snapshot *other = query->snapshots; other; other = other->next) {
        if (strcmp(other->table_key, snapshot->table_key) == 0) return other->table;
        if (strcmp(other->listing_key, snapshot->listing_key) == 0) snapshot->listing = other->listing;
    }
    if (spec->format != FORMAT_PARQUET)
        snapshot->records = record_format(arena, query->settings, file_format_name(spec->format), spec->options);
    if (!snapshot->listing) snapshot->listing = listing_create(query, options);

    Table *table = arena_new(arena, Table);
    *table = (Table){.name = spec->name ? spec->name : spec->paths.items[0],
                     .format = spec->format,
                     .paths = spec->paths,
                     .options = spec->options,
                     .schema_given = spec->schema != NULL,
                     .snapshot = snapshot};
    snapshot->table = table;
    find_fields(query, table, spec);
    snapshot->next = query->snapshots;
    query->snapshots = snapshot;
    return table;
}

static void check_delta_spec(const TableSpec *spec) {
    list_each (option, spec->options)
        if (strcasecmp(option->key, "path") != 0 && strcasecmp(option->key, "versionAsOf") != 0)
            error_raise("INVALID_OPTIONS", "The delta option `%s` is unknown or not supported.", option->key);
    if (spec->paths.count > 1 || spec->schema)
        error_raise("INVALID_OPTIONS", "A Delta table is read from one path, and with the schema in its log.");
}

static void set_delta_fields(Query *query, Table *table, DeltaVersion version) {
    FieldList partition_fields = {0};
    list_each (name, version.partition_columns) {
        int place = fields_find(query, version.fields, *name);
        if (place < 0 || fields_find(query, partition_fields, *name) >= 0)
            error_raise("DELTA_STATE_RECOVER_ERROR", "The partition column `%s` does not fit the schema of %s.", *name,
                        table->name);
        list_push(query->arena, &partition_fields, version.fields.items[place]);
    }
    set_fields(query, table, version.fields, partition_fields);
    if (partition_fields.count == 0 || table->fields.count != version.fields.count) return;
    uint32_t *order = arena_array(query->arena, uint32_t, version.fields.count);
    for (uint32_t i = 0; i < version.fields.count; i++)
        order[i] = (uint32_t)fields_find(query, table->fields, version.fields.items[i].name);
    table->shown_order = order;
}

/* To a scan it is a Parquet table whose files, partition values and schema are given. */
static const Table *open_delta(Query *query, const TableSpec *spec) {
    Arena *arena = query->arena;
    check_delta_spec(spec);
    const char *folder = path_normal(arena, spec->paths.items[0]);
    const char *key =
        arena_printf(arena, "delta %lld %s", (long long)options_count(spec->options, "versionAsOf", -1), folder);
    for (const Snapshot *other = query->snapshots; other; other = other->next)
        if (strcmp(other->table_key, key) == 0) return other->table;
    DeltaVersion version = delta_read_log(query, folder, spec->options);
    Table *table = arena_new(arena, Table);
    Snapshot *snapshot = arena_new(arena, Snapshot);
    *table = (Table){spec->paths.items[0], FORMAT_PARQUET,       spec->paths,
                     spec->options,        .schema_given = true, .snapshot = snapshot};
    *snapshot = (Snapshot){query->snapshots, query, table, key, key, listing_of_files(query, folder, version.files),
                           .is_delta = true};
    set_delta_fields(query, table, version);
    query->snapshots = snapshot;
    return table;
}

bool table_is_delta(const Table *table) {
    return table->snapshot->is_delta;
}

const Table *table_open(Query *query, const char *format, NameList paths, OptionList options, const FieldList *schema) {
    bool is_delta = strcasecmp(format, "delta") == 0;
    TableSpec spec = {.format = is_delta ? FORMAT_PARQUET : file_format_find(format),
                      .paths = paths,
                      .options = options,
                      .schema = schema};
    if (paths.count == 0) {
        const char *path = options_find(options, "path");
        if (!path) error_raise("UNABLE_TO_INFER_SCHEMA", "The %s source needs the option `path`.", format);
        spec.paths = (NameList){0};
        list_push(query->arena, &spec.paths, path);
    }
    return is_delta ? open_delta(query, &spec) : table_open_spec(query, &spec);
}
