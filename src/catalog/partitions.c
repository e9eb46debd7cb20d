/* The folders of a Hive-style table: their shape, and the types and values of their names. */
#include <stdlib.h>
#include <strings.h>

#include "catalog/table_state.h"
#include "eval/eval.h"
#include "format/text_type.h"
#include "vector/compare.h"
#include "vector/text.h"

int fields_find(const Query *query, FieldList fields, const char *name) {
    for (uint32_t i = 0; i < fields.count; i++) {
        const char *other = fields.items[i].name;
        if ((query->settings->case_sensitive ? strcmp(other, name) : strcasecmp(other, name)) == 0) return (int)i;
    }
    return -1;
}

static _Noreturn void raise_conflict(const char *path, FieldList fields) {
    char expected[512] = "";
    list_each (field, fields) {
        strncat(expected, field->name, sizeof expected - strlen(expected) - 1);
        strncat(expected, "=.../", sizeof expected - strlen(expected) - 1);
    }
    if (fields.count == 0)
        error_raise("CONFLICTING_DIRECTORY_STRUCTURES",
                    "%s lies in a partition folder, but other files of the table do not. Read them apart, or set the "
                    "option recursiveFileLookup to true.",
                    path);
    error_raise("CONFLICTING_DIRECTORY_STRUCTURES", "%s does not fit the table's partition folders, which are %s", path,
                expected);
}

/* A folder of the wrong shape does no harm while it holds no file. */
static void refuse_files_under(Snapshot *snapshot, Arena *scratch, Folder *folder, FieldList fields) {
    ListedFile *file;
    if (partitions_find_last(snapshot, scratch, (FolderList){&folder, 1}, &file)) raise_conflict(file->path, fields);
}

static bool has_key(const Folder *folder, FieldList fields, uint32_t level) {
    return strcasecmp(folder->names.items[level].key, fields.items[level].name) == 0;
}

FolderList partitions_descend(Snapshot *snapshot, Arena *scratch, FolderList folders, FieldList fields,
                              uint32_t level) {
    FolderList below = {0};
    listing_list_all(snapshot->listing, folders, level);
    list_each (item, folders) {
        Folder *folder = *item;
        if (folder->names.count > level) {
            if (!has_key(folder, fields, level)) raise_conflict(folder->path, fields);
            list_push(scratch, &below, folder);
            continue;
        }
        listing_list(snapshot->listing, folder);
        list_each (file, folder->files) {
            if (listing_open(snapshot->listing, *file) && (*file)->handle.source.size)
                raise_conflict((*file)->path, fields);
        }
        list_each (child, folder->folders) {
            if (!(*child)->is_partition) continue;
            if (has_key(*child, fields, level))
                list_push(scratch, &below, *child);
            else
                refuse_files_under(snapshot, scratch, *child, fields);
        }
    }
    return below;
}

/* As in Spark, plain folders count inside a partition, and are passed over elsewhere. */
static bool enters_plain_folders(const Snapshot *snapshot, const Folder *folder) {
    return folder->names.count > 0 || options_boolean(snapshot->table->options, "recursiveFileLookup", false);
}

/* Spark passes over the empty files of a folder, which writers leave or have yet to fill. */
static bool open_if_filled(Snapshot *snapshot, const Folder *folder, ListedFile *file) {
    return listing_open(snapshot->listing, file) && (file->handle.source.size > 0 || folder->is_file);
}

void partition_files(Snapshot *snapshot, Arena *scratch, Folder *folder, uint32_t most, ListedFileList *files) {
    FieldList fields = table_partition_fields(snapshot->table);
    if (folder->names.count > fields.count) refuse_files_under(snapshot, scratch, folder, fields);
    listing_list(snapshot->listing, folder);
    list_each (file, folder->files) {
        if (files->count < most && open_if_filled(snapshot, folder, *file)) list_push(scratch, files, *file);
    }
    list_each (child, folder->folders) {
        if ((*child)->is_partition || enters_plain_folders(snapshot, folder))
            partition_files(snapshot, scratch, *child, most, files);
    }
}

static Folder *find_last_in(Snapshot *snapshot, Arena *scratch, Folder *folder, ListedFile **file) {
    listing_list(snapshot->listing, folder);
    for (uint32_t i = folder->folders.count; i-- > 0;) {
        Folder *child = folder->folders.items[i];
        if (!child->is_partition && !enters_plain_folders(snapshot, folder)) continue;
        Folder *found = find_last_in(snapshot, scratch, child, file);
        if (found) return found;
    }
    list_each (candidate, folder->files) {
        *file = *candidate;
        if (open_if_filled(snapshot, folder, *file)) return folder;
    }
    return NULL;
}

Folder *partitions_find_last(Snapshot *snapshot, Arena *scratch, FolderList folders, ListedFile **file) {
    for (uint32_t i = folders.count; i-- > 0;) {
        Folder *found = find_last_in(snapshot, scratch, folders.items[i], file);
        if (found) return found;
    }
    return NULL;
}

static const Vector *cast_names(Query *query, Arena *arena, FolderList folders, uint32_t level, const Type *type) {
    Vector *texts = vector_new(arena, type_of(TYPE_STRING), folders.count);
    uint8_t *nulls = arena_zeros(arena, uint8_t, folders.count);
    for (uint32_t i = 0; i < folders.count; i++) {
        const char *value = folders.items[i]->names.items[level].value;
        ((String *)texts->values)[i] = value ? string_view(value, (uint32_t)strlen(value)) : (String){0};
        nulls[i] = !value;
        if (!value) texts->nulls = nulls;
    }
    if (type->id == TYPE_NULL) return vector_nulls(arena, type, folders.count);
    if (type->id == TYPE_STRING || folders.count == 0) return texts;
    return vector_flat(arena, eval_cast(query, arena, texts, type, MODE_TRY));
}

const Vector *partitions_values(Query *query, Arena *arena, FolderList folders, const Field *field, uint32_t level) {
    if (folders.count == 0) return vector_new(arena, field->type, 0);
    const Vector *values = cast_names(query, arena, folders, level, field->type);
    for (uint32_t i = 0; i < folders.count; i++) {
        const char *text = folders.items[i]->names.items[level].value;
        if (text && vector_is_null(values, i))
            error_raise("INVALID_PARTITION_VALUE", "The value '%s' of the partition column `%s` in %s is not a %s.",
                        text, field->name, folders.items[i]->path, type_sql(arena, field->type));
    }
    return values;
}

typedef struct ValueOrder {
    const Vector **values;
    uint32_t level_count;
} ValueOrder;

static int compare_by_values(const void *a, const void *b, void *context) {
    const ValueOrder *order = context;
    uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;
    for (uint32_t level = 0; level < order->level_count; level++) {
        int result = vector_compare_rows(order->values[level], left, order->values[level], right);
        if (result) return result;
    }
    return COMPARE(left, right);
}

uint32_t *partitions_order(Arena *arena, const Vector **values, uint32_t level_count, uint32_t count) {
    ValueOrder order = {values, level_count};
    uint32_t *rows = arena_array(arena, uint32_t, count);
    bool sorted = true;
    for (uint32_t i = 0; i < count; i++) {
        rows[i] = i;
        sorted = sorted && (i == 0 || compare_by_values(&rows[i - 1], &rows[i], &order) < 0);
    }
    if (!sorted) qsort_r(rows, count, sizeof *rows, compare_by_values, &order);
    return rows;
}

/* One value as it prints, and as a folder's name has it. */
typedef struct Spelling {
    const char *printed, *written;
} Spelling;

static int compare_spellings(const void *a, const void *b) {
    return strcmp(((const Spelling *)a)->printed, ((const Spelling *)b)->printed);
}

/* Whether the type would make one value of two, such as 007 and 7, or with was_string change any at all. */
static bool type_loses_text(Query *query, Arena *arena, FolderList folders, uint32_t level, const Type *type,
                            bool was_string) {
    const Vector *values = cast_names(query, arena, folders, level, type);
    LIST(Spelling) spellings = {0};
    Buffer text = {arena};
    bool respelled = false;
    for (uint32_t i = 0; i < folders.count; i++) {
        const char *written = folders.items[i]->names.items[level].value;
        if (!written) continue;
        if (vector_is_null(values, i)) return true;
        text.length = 0;
        vector_write_text(&text, values, i, query->settings->time_zone);
        bool same = strcmp(buffer_text(&text), written) == 0;
        respelled |= !same;
        list_push(arena, &spellings, {same ? written : arena_strdup(arena, text.data), written});
    }
    if (!respelled || was_string) return respelled;
    qsort(spellings.items, spellings.count, sizeof *spellings.items, compare_spellings);
    for (uint32_t i = 1; i < spellings.count; i++) {
        const Spelling *pair = &spellings.items[i - 1];
        if (compare_spellings(pair, pair + 1) == 0 && strcmp(pair[0].written, pair[1].written) != 0) return true;
    }
    return false;
}

/* Spark takes only `2024-01-31 12:00:00` with an optional fraction for a timestamp. */
static bool is_partition_timestamp(const char *text) {
    enum { SECONDS_END = 19 };
    size_t length = strlen(text);
    return length >= SECONDS_END && text[10] == ' ' && strspn(text + 11, "0123456789:.") == length - 11;
}

const Type *partitions_infer_type(Query *query, Arena *arena, FolderList folders, uint32_t level, bool was_string) {
    const Type *string = type_of(TYPE_STRING);
    TextKinds seen = {0};
    list_each (folder, folders) {
        const char *text = (*folder)->names.items[level].value;
        if (!text) continue;
        TextKinds one = {0};
        text_kinds_add(&one, text, strlen(text));
        if (one.kinds == TEXT_BOOLEAN || (one.kinds == TEXT_TIMESTAMP && !is_partition_timestamp(text))) return string;
        if (text[0] == ' ' || path_has_suffix(text, " ")) return string;
        text_kinds_merge(&seen, one);
    }
    if ((seen.kinds & TEXT_DOUBLE) && (seen.kinds & (TEXT_LONG | TEXT_DECIMAL))) return string;
    const Type *type = text_kinds_type(arena, seen);
    if (type->id == TYPE_STRING || type->id == TYPE_NULL) return type;
    return type_loses_text(query, arena, folders, level, type, was_string) ? string : type;
}
