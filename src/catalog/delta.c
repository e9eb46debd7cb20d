/* A version is the last complete checkpoint up to it, with the later commits applied. Both hold the same actions, so
 * the rows of a checkpoint are turned into JSON and take the path of a commit's lines. */
#include "catalog/delta.h"

#include <inttypes.h>
#include <stdlib.h>

#include "format/json.h"
#include "format/lines.h"
#include "format/parquet.h"
#include "storage/remote_file.h"
#include "types/cursor.h"

enum { VERSION_DIGITS = 20, PART_DIGITS = 10 };

typedef struct LogFile {
    const char *name;
    int64_t version;
    int64_t part_count;       /* Of its checkpoint; 0 for a commit. */
    const FileStatus *status; /* As a store listed it. */
} LogFile;
typedef LIST(LogFile) LogFileList;

typedef struct FileAction {
    const char *path;
    const JsonToken *add; /* NULL for a removal. */
    uint32_t order;
} FileAction;

typedef struct Replay {
    Query *query;
    Arena *arena;
    const char *folder, *log_folder;
    const char *reading; /* For messages. */
    const JsonToken *protocol, *metadata;
    LIST(FileAction) actions;
} Replay;

static _Noreturn void raise_damaged(const Replay *replay, const char *cause) {
    error_raise("DELTA_STATE_RECOVER_ERROR", "The Delta log %s is damaged: %s.", replay->reading, cause);
}

static _Noreturn void raise_unsupported(const Replay *replay, const char *feature) {
    error_raise("DELTA_UNSUPPORTED_FEATURES_FOR_READ", "The Delta table %s uses `%s`, which miter cannot read.",
                replay->folder, feature);
}

/* NULL if the object is, or if it has no such member of that kind. */
static const JsonToken *member(const JsonToken *object, const char *name, JsonKind kind) {
    const JsonToken *value = object ? json_member(object, (Text){name, strlen(name)}) : NULL;
    return value && value->kind == kind ? value : NULL;
}

static const JsonToken *require(const Replay *replay, const JsonToken *object, const char *name, JsonKind kind) {
    const JsonToken *value = member(object, name, kind);
    if (!value) raise_damaged(replay, arena_printf(replay->arena, "`%s` is missing", name));
    return value;
}

static char *token_copy(Arena *arena, const JsonToken *token) {
    return arena_strndup(arena, token->bytes, token->kind < JSON_ARRAY ? token->length : 0);
}

/* A path in the log is a URI. */
static const char *file_path(const Replay *replay, const JsonToken *action) {
    char *path = token_copy(replay->arena, require(replay, action, "path", JSON_STRING)), *out = path;
    bool is_absolute = path[0] == '/' || strstr(path, ":/");
    for (const char *at = path; *at; at++) {
        bool is_escape = *at == '%' && hex_digit(at[1]) >= 0 && hex_digit(at[2]) >= 0;
        *out++ = (char)(is_escape ? hex_digit(at[1]) * 16 + hex_digit(at[2]) : *at);
        if (is_escape) at += 2;
    }
    *out = 0;
    return is_absolute ? path_normal(replay->arena, path) : path_join(replay->arena, replay->folder, path);
}

/* The line must last as long as the replay. */
static void apply_action(Replay *replay, Text line) {
    JsonTokens tokens = {0};
    if (!json_scan(replay->arena, &line, 0, &tokens) || line.length) raise_damaged(replay, "a line is not JSON");
    const JsonToken *action = tokens.items, *found;
    if ((found = member(action, "protocol", JSON_OBJECT))) replay->protocol = found;
    if ((found = member(action, "metaData", JSON_OBJECT))) replay->metadata = found;
    const JsonToken *add = member(action, "add", JSON_OBJECT);
    if ((found = add ? add : member(action, "remove", JSON_OBJECT)))
        list_push(replay->arena, &replay->actions, {file_path(replay, found), add, replay->actions.count});
}

static const ByteSource *open_log_file(Replay *replay, Arena *scratch, const LogFile *file) {
    query_check(replay->query);
    const char *path = path_join(replay->arena, replay->log_folder, file->name);
    File *handle = arena_new(scratch, File);
    if (!file_open(replay->query, scratch, path, file->status, handle))
        error_raise(ERROR_FILE_CHANGED, "The file %s has vanished.", path);
    enum { PREFETCHED_BYTES = 1 << 20 };
    file_prefetch(scratch, &handle->source, (ByteRangeList){&(ByteRange){0, PREFETCHED_BYTES}, 1});
    return &handle->source;
}

static void apply_commit(Replay *replay, Arena *scratch, const ByteSource *source) {
    LineFile lines = line_file_open(scratch, (LineOptions){0}, source);
    for (uint32_t split = 0; split < lines.split_count; split++) {
        LineCursor cursor = line_cursor(&lines, replay->arena, split);
        for (Text line; line_next(&cursor, &line);)
            if (line.length) apply_action(replay, line);
    }
}

static bool is_among(const char *name, const char *const *names) {
    while (*names && strcmp(name, *names) != 0) names++;
    return *names;
}

/* The members of an action that a reader needs. */
static const Type *needed_members(Arena *arena, const Type *action) {
    static const char *const needed[] = {"path",
                                         "partitionValues",
                                         "deletionVector",
                                         "schemaString",
                                         "partitionColumns",
                                         "configuration",
                                         "minReaderVersion",
                                         "stats",
                                         "readerFeatures",
                                         "size",
                                         NULL};
    FieldList kept = {0};
    list_each (field, action->fields)
        if (is_among(field->name, needed)) list_push(arena, &kept, *field);
    return type_struct(arena, kept);
}

static void apply_rows(Replay *replay, const JsonOptions *options, const char *name, const Vector *actions) {
    for (uint32_t row = 0; row < actions->count; row++) {
        if (vector_is_null(actions, row)) continue;
        Buffer line = {replay->arena};
        buffer_printf(&line, "{\"%s\":", name);
        json_write_value(&line, options, actions, row);
        buffer_putc(&line, '}');
        apply_action(replay, (Text){buffer_text(&line), line.length});
    }
}

static void apply_checkpoint(Replay *replay, Arena *scratch, const ByteSource *source) {
    const ParquetFile *footer = parquet_open(scratch, source);
    const JsonOptions *options = json_options(scratch, replay->query->settings, (OptionList){0}, true);
    list_each (field, footer->fields) {
        if (!is_among(field->name, (const char *[]){"add", "metaData", "protocol", NULL})) continue;
        Field wanted = {field->name, needed_members(scratch, field->type), true};
        int place = parquet_find_field(footer, &wanted, true);
        ParquetReader *reader = parquet_reader_create(arena_create(scratch), wanted.type, true);
        for (uint32_t group = 0; group < footer->row_group_count; group++) {
            parquet_reader_start(reader, footer, source, group, place);
            uint64_t row_count = footer->row_groups[group].row_count;
            for (uint64_t first = 0; first < row_count; first += BATCH_MAX_ROWS) {
                uint32_t count = (uint32_t)MIN(row_count - first, (uint64_t)BATCH_MAX_ROWS);
                ArenaMark mark = arena_mark(scratch);
                apply_rows(replay, options, field->name,
                           parquet_read(reader, scratch, (ParquetRows){first, count, NULL, count}));
                arena_rewind(scratch, mark);
            }
        }
    }
}

/* <version>.json, <version>.checkpoint.parquet or <version>.checkpoint.<part>.<parts>.parquet. */
static bool parse_log_name(const char *name, LogFile *file) {
    static const char digits[] = "0123456789", checkpoint[] = ".checkpoint.";
    if (strspn(name, digits) != VERSION_DIGITS) return false;
    const char *rest = name + VERSION_DIGITS;
    *file = (LogFile){name, strtoll(name, NULL, 10), strcmp(rest, ".checkpoint.parquet") == 0};
    if (file->part_count || strcmp(rest, ".json") == 0) return true;
    if (strncmp(rest, checkpoint, strlen(checkpoint)) != 0) return false;
    rest += strlen(checkpoint);
    if (strspn(rest, digits) != PART_DIGITS || rest[PART_DIGITS] != '.') return false;
    char *end;
    file->part_count = strtoll(rest + PART_DIGITS + 1, &end, 10);
    return file->part_count > 0 && strcmp(end, ".parquet") == 0;
}

static int compare_log_files(const void *a, const void *b) {
    const LogFile *left = a, *right = b;
    return left->version != right->version ? COMPARE(left->version, right->version)
                                           : COMPARE(left->part_count, right->part_count);
}

/* By version, with the parts of each checkpoint together. */
static LogFileList list_log(const Replay *replay) {
    FolderEntryList entries = fs_list(replay->query, replay->arena, replay->log_folder).entries;
    LogFileList files = {0};
    list_each (entry, entries) {
        LogFile file;
        if (parse_log_name(entry->name, &file))
            list_push(replay->arena, &files, {file.name, file.version, file.part_count, entry->status});
        else if (strstr(entry->name, ".checkpoint.") && byte_is_digit(entry->name[0]) &&
                 path_has_suffix(entry->name, ".json"))
            raise_unsupported(replay, "v2Checkpoint");
    }
    if (files.count == 0)
        error_raise("DELTA_MISSING_DELTA_TABLE", "%s is not a Delta table: it has no commits in _delta_log.",
                    replay->folder);
    qsort(files.items, files.count, sizeof *files.items, compare_log_files);
    return files;
}

/* The parts of the last checkpoint that has them all. */
static LogFileList find_checkpoint(LogFileList files, int64_t version) {
    LogFileList found = {0};
    for (uint32_t i = 0; i < files.count && files.items[i].version <= version; i++) {
        LogFile *first = &files.items[i];
        if (first->part_count && first->part_count <= files.count - i &&
            compare_log_files(first, first + first->part_count - 1) == 0)
            found = (LogFileList){first, (uint32_t)first->part_count};
    }
    return found;
}

/* Several are opened at a time, so that a store sends them together. */
static void apply_files(Replay *replay, LogFileList files) {
    enum { FILES_AT_ONCE = 32 };
    Arena *opened = arena_create(replay->arena), *scratch = arena_create(replay->arena);
    for (uint32_t first = 0; first < files.count; first += FILES_AT_ONCE, arena_reset(opened)) {
        const ByteSource *sources[FILES_AT_ONCE];
        uint32_t count = MIN(files.count - first, (uint32_t)FILES_AT_ONCE);
        for (uint32_t i = 0; i < count; i++) sources[i] = open_log_file(replay, opened, &files.items[first + i]);
        for (uint32_t i = 0; i < count; i++, arena_reset(scratch)) {
            replay->reading = sources[i]->path;
            (files.items[first + i].part_count ? apply_checkpoint : apply_commit)(replay, scratch, sources[i]);
        }
    }
}

static void replay_log(Replay *replay, OptionList options) {
    LogFileList files = list_log(replay);
    int64_t latest = files.items[files.count - 1].version, version = options_count(options, "versionAsOf", latest);
    if (version > latest)
        error_raise("DELTA_VERSION_NOT_FOUND",
                    "The Delta table %s has no version %" PRId64 ". Its latest is %" PRId64 ".", replay->folder,
                    version, latest);
    LogFileList checkpoint = find_checkpoint(files, version), needed = {0};
    list_extend(replay->arena, &needed, checkpoint);
    int64_t reached = checkpoint.count ? checkpoint.items[0].version : -1;
    list_each (file, files) {
        if (file->part_count || file->version - 1 != reached || reached == version) continue;
        list_push(replay->arena, &needed, *file);
        reached++;
    }
    apply_files(replay, needed);
    if (reached < version)
        error_raise("DELTA_VERSION_NOT_FOUND",
                    "Version %" PRId64 " of the Delta table %s cannot be read: the log lacks commit %" PRId64 ".",
                    version, replay->folder, reached + 1);
    replay->reading = replay->log_folder;
}

static void check_features(const Replay *replay) {
    static const char *const readable[] = {"timestampNtz", "vacuumProtocolCheck", "columnMapping", NULL};
    enum { NEWEST_READER_VERSION = 3 };
    const char *version =
        token_copy(replay->arena, require(replay, replay->protocol, "minReaderVersion", JSON_INTEGER));
    if (strtoll(version, NULL, 10) > NEWEST_READER_VERSION)
        raise_unsupported(replay, arena_printf(replay->arena, "minReaderVersion %s", version));
    const JsonToken *mapping =
        member(member(replay->metadata, "configuration", JSON_OBJECT), "delta.columnMapping.mode", JSON_STRING);
    if (mapping && !text_is_word(json_text(mapping), "none")) raise_unsupported(replay, "columnMapping");
    const JsonToken *features = member(replay->protocol, "readerFeatures", JSON_ARRAY);
    if (!features) return;
    Buffer refused = {replay->arena};
    for (const JsonToken *feature = features + 1; feature < json_after(features); feature = json_after(feature)) {
        const char *name = token_copy(replay->arena, feature);
        if (!is_among(name, readable)) buffer_printf(&refused, "%s%s", refused.length ? "` and `" : "", name);
    }
    if (refused.length) raise_unsupported(replay, buffer_text(&refused));
}

static int compare_actions(const void *a, const void *b) {
    const FileAction *left = a, *right = b;
    int order = strcmp(left->path, right->path);
    return order ? order : COMPARE(left->order, right->order);
}

static KnownFile known_file(const Replay *replay, const FileAction *action, NameList partition_columns) {
    Arena *arena = replay->query->arena;
    if (member(action->add, "deletionVector", JSON_OBJECT)) raise_unsupported(replay, "deletionVectors");
    KnownFile file = {arena_strdup(arena, action->path)};
    const JsonToken *statistics = member(action->add, "stats", JSON_STRING);
    if (statistics) file.statistics = token_copy(arena, statistics);
    /* Its files never change, so a store need not be asked about each. */
    const JsonToken *size = member(action->add, "size", JSON_INTEGER);
    if (size && path_is_remote(file.path)) {
        file.size = strtoull(size->bytes, NULL, 10);
        file.version = "";
    }
    const JsonToken *values = member(action->add, "partitionValues", JSON_OBJECT);
    list_each (column, partition_columns) {
        const JsonToken *value = member(values, *column, JSON_STRING);
        list_push(arena, &file.names, {*column, value && value->length ? token_copy(arena, value) : NULL});
    }
    return file;
}

DeltaVersion delta_read_log(Query *query, const char *folder, OptionList options) {
    Arena *arena = query->arena;
    Replay replay = {query, arena_create(arena), folder, path_join(arena, folder, "_delta_log")};
    replay_log(&replay, options);
    check_features(&replay);

    const Type *schema = json_to_type(query, json_text(require(&replay, replay.metadata, "schemaString", JSON_STRING)));
    if (schema->id != TYPE_STRUCT) raise_damaged(&replay, "its schema is not a struct");
    DeltaVersion version = {schema->fields};
    const JsonToken *columns = require(&replay, replay.metadata, "partitionColumns", JSON_ARRAY);
    for (const JsonToken *column = columns + 1; column < json_after(columns); column = json_after(column))
        list_push(arena, &version.partition_columns, token_copy(arena, column));

    FileAction *actions = replay.actions.items;
    uint32_t count = replay.actions.count;
    if (count) qsort(actions, count, sizeof *actions, compare_actions);
    for (uint32_t i = 0; i < count; i++)
        if (actions[i].add && (i + 1 == count || strcmp(actions[i].path, actions[i + 1].path) != 0))
            list_push(arena, &version.files, known_file(&replay, &actions[i], version.partition_columns));
    arena_destroy(replay.arena);
    return version;
}

/* Statistics. */

static int64_t read_count(const JsonToken *count) {
    return count ? strtoll(count->bytes, NULL, 10) : -1;
}

/* Writers cut strings short and timestamps to milliseconds, so the upper bound is widened. They round decimals. */
static void read_range(Arena *arena, const JsonToken *root, const Field *field, ParquetStatistics *out) {
    TypeId id = field->type->id;
    bool is_integral = type_is_integral(field->type), is_time = id == TYPE_TIMESTAMP || id == TYPE_TIMESTAMP_NTZ;
    if (!is_integral && !is_time && id != TYPE_DATE && id != TYPE_STRING) return;
    JsonKind kind = is_integral ? JSON_INTEGER : JSON_STRING;
    const JsonToken *bounds[] = {member(member(root, "minValues", JSON_OBJECT), field->name, kind),
                                 member(member(root, "maxValues", JSON_OBJECT), field->name, kind)};
    if (!bounds[0] || !bounds[1]) return;
    if (id == TYPE_STRING) {
        Buffer max = {arena};
        buffer_put_text(&max, json_text(bounds[1]));
        buffer_puts(&max, "\xff");
        out->has_range = true;
        out->min_string = text_view(json_text(bounds[0]));
        out->max_string = text_view((Text){max.data, max.length});
        return;
    }
    uint8_t fits[2];
    const Vector *values =
        json_convert(arena, &(JsonOptions){.time_zone = time_zone_find("UTC", 3)}, bounds, 2, field->type, fits);
    if (values->nulls) return;
    enum { MICROS_CUT = 1000 };
    out->has_range = true;
    out->min_int = (int128_t)vector_int_at(values, 0) - (is_time ? MICROS_CUT : 0);
    out->max_int = (int128_t)vector_int_at(values, 1) + (is_time ? MICROS_CUT : 0);
}

const ParquetStatistics *delta_statistics(Arena *arena, const char *statistics, FieldList fields) {
    JsonTokens tokens = {0};
    if (!json_scan(arena, &(Text){statistics, strlen(statistics)}, 0, &tokens)) return NULL;
    int64_t row_count = read_count(member(tokens.items, "numRecords", JSON_INTEGER));
    if (row_count < 0) return NULL;
    const JsonToken *null_counts = member(tokens.items, "nullCount", JSON_OBJECT);
    ParquetStatistics *all = arena_array(arena, ParquetStatistics, fields.count);
    for (uint32_t i = 0; i < fields.count; i++) {
        const Field *field = &fields.items[i];
        const JsonToken *nulls = type_is_nested(field->type) ? NULL : member(null_counts, field->name, JSON_INTEGER);
        all[i] = (ParquetStatistics){(uint64_t)row_count, read_count(nulls)};
        read_range(arena, tokens.items, field, &all[i]);
    }
    return all;
}
