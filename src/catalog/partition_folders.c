#include "catalog/partition_folders.h"

#include <strings.h>

#include "catalog/table_state.h"
#include "storage/commit_record.h"
#include "vector/text.h"

static const char *name_of(const Query *query, Arena *arena, const char *key, const Vector *values, uint32_t row) {
    Buffer text = {arena}, name = {arena};
    bool is_null = vector_is_null(values, row);
    if (!is_null) vector_write_text(&text, values, row, query->settings->time_zone);
    partition_name_write(&name, key, is_null ? NULL : buffer_text(&text), text.length);
    return buffer_text(&name);
}

const char *partition_folder_name(const Query *query, Arena *arena, const char *key, const Vector *values,
                                  uint32_t row) {
    const char *name = name_of(query, arena, key, values, row);
    if (path_has_suffix(name, "=") || strstr(name, "%00"))
        error_raise("INVALID_PARTITION_VALUE",
                    "A value of the partition column `%s` is empty or holds a zero byte, and no folder's name can keep "
                    "that. To store empty strings as NULL, as Spark does, write nullif(%s, '').",
                    key, key);
    /* A local time that occurs twice would come back as the earlier instant. */
    if (values->type->id == TYPE_TIMESTAMP && !vector_is_null(values, row)) {
        const TimeZone *zone = query->settings->time_zone;
        int64_t micros = vector_int_at(values, row);
        if (time_zone_to_utc(zone, time_zone_to_local(zone, micros)) != micros)
            error_raise("INVALID_PARTITION_VALUE", "The partition %s is ambiguous in the time zone %s. Use UTC.", name,
                        time_zone_name(zone));
    }
    return name;
}

static Folder *folder_below(Arena *arena, const Folder *parent, const char *name, const char *key) {
    PartitionName parsed;
    if (!partition_name_parse(arena, name, &parsed) || strcasecmp(parsed.key, key) != 0) return NULL;
    Folder *folder = arena_new(arena, Folder);
    folder->path = parent->path ? path_join(arena, parent->path, name) : name;
    list_extend(arena, &folder->names, parent->names);
    list_push(arena, &folder->names, parsed);
    return folder;
}

static FolderList list_below(Query *query, const char *table_folder, FolderList folders, const char *key,
                             const CommitRecord *unfinished) {
    Arena *arena = query->arena;
    NameList paths = {0};
    list_each (folder, folders)
        list_push(arena, &paths, (*folder)->path ? path_join(arena, table_folder, (*folder)->path) : table_folder);
    FolderContent *contents = fs_list_all(query, arena, paths);
    FolderList below = {0};
    for (uint32_t i = 0; i < folders.count; i++) {
        if (unfinished) record_overlay(arena, unfinished, paths.items[i], &contents[i]);
        list_each (entry, contents[i].entries) {
            if (!entry->is_folder || name_is_hidden(entry->name)) continue;
            Folder *child = folder_below(arena, folders.items[i], entry->name, key);
            if (child) list_push(arena, &below, child);
        }
    }
    return below;
}

static Folder *folder_at(Arena *arena, const char *path, FieldList fields) {
    Folder *folder = arena_new(arena, Folder);
    char *rest = arena_strdup(arena, path);
    list_each (field, fields) folder = folder_below(arena, folder, strsep(&rest, "/"), field->name);
    return folder;
}

PartitionFolderList partition_folders(Query *query, const char *table_folder, FieldList fields, NameList added) {
    Arena *arena = query->arena;
    FolderList folders = {0};
    list_push(arena, &folders, arena_new(arena, Folder));
    const CommitRecord *unfinished = record_settle(query, arena, table_folder);
    list_each (field, fields) folders = list_below(query, table_folder, folders, field->name, unfinished);
    uint32_t existing = folders.count;
    list_each (path, added) list_push(arena, &folders, folder_at(arena, *path, fields));

    const Vector **values = arena_array(arena, const Vector *, fields.count);
    for (uint32_t level = 0; level < fields.count; level++)
        values[level] = partitions_values(query, arena, folders, &fields.items[level], level);
    const uint32_t *rows = partitions_order(arena, values, fields.count, folders.count);

    PartitionFolderList result = {0};
    for (const uint32_t *row = rows; row < rows + folders.count; row++) {
        PartitionFolder folder = {.path = folders.items[*row]->path, .is_new = *row >= existing};
        for (uint32_t level = 0; level < fields.count; level++) {
            list_push(arena, &folder.names, name_of(query, arena, fields.items[level].name, values[level], *row));
            folder.has_null |= vector_is_null(values[level], *row);
        }
        list_push(arena, &result, folder);
    }
    return result;
}

bool partition_folder_matches(const PartitionFolder *folder, NameList names) {
    for (uint32_t level = 0; level < names.count; level++)
        if (names.items[level] && strcmp(names.items[level], folder->names.items[level]) != 0) return false;
    return true;
}

bool folder_has_data(Query *query, const char *folder) {
    FolderContent content = fs_list(query, query->arena, folder);
    list_each (entry, content.entries)
        if (!name_is_hidden(entry->name)) return true;
    return false;
}
