#include "storage/commit_record.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/names.h"
#include "storage/http.h"
#include "storage/io_pool.h"
#include "storage/local.h"
#include "storage/lock.h"

#define RECORD_HEADER "miter commit 1"

const char *staged_path(Arena *arena, const char *staging, uint64_t number) {
    return arena_printf(arena, "%s/.%" PRIu64, staging, number);
}

static void add_string(Buffer *out, const char *text) {
    buffer_append(out, text, strlen(text) + 1);
}

/* A run of zero-terminated strings: the header, the staging folder's name, and one per step. */
Buffer record_encode(Arena *arena, const CommitRecord *record) {
    Buffer out = {arena};
    add_string(&out, RECORD_HEADER);
    add_string(&out, record->staging_name);
    list_each (step, record->steps) {
        buffer_putc(&out, (char)step->kind);
        if (step->kind == STEP_ADD) buffer_printf(&out, "%" PRIu64, step->number);
        buffer_putc(&out, ' ');
        add_string(&out, step->path);
    }
    add_string(&out, "end");
    return out;
}

static bool stays_inside(const char *path) {
    return path[0] && path[0] != '/' && strcmp(path, "..") != 0 && strncmp(path, "../", 3) != 0 &&
           !strstr(path, "/../") && !path_has_suffix(path, "/..");
}

static _Noreturn void raise_damaged(const char *folder) {
    error_raise("INVALID_COMMIT_RECORD", "The record %s/%s is damaged, or from a later version of miter.", folder,
                COMMIT_RECORD_NAME);
}

const CommitRecord *record_read(const Query *query, Arena *arena, const char *folder) {
    const char *path = path_join(arena, folder, COMMIT_RECORD_NAME);
    Buffer bytes = fs_read(query, arena, path);
    if (!bytes.data && !path_is_remote(path) && local_is_link(path)) raise_damaged(folder);
    if (!bytes.data) return NULL;
    NameList strings = {0};
    for (size_t at = 0; at < bytes.length; at += strlen(bytes.data + at) + 1)
        list_push(arena, &strings, bytes.data + at);
    if (strings.count < 3 || strcmp(strings.items[0], RECORD_HEADER) != 0 ||
        strncmp(strings.items[1], STAGING_PREFIX, strlen(STAGING_PREFIX)) != 0 || strchr(strings.items[1], '/') ||
        strcmp(strings.items[--strings.count], "end") != 0)
        raise_damaged(folder);
    CommitRecord *record = arena_new(arena, CommitRecord);
    *record = (CommitRecord){arena_strdup(arena, folder), strings.items[1]};
    for (uint32_t i = 2; i < strings.count; i++) {
        const char *text = strings.items[i], *space = strchr(text, ' ');
        if (!space || !strchr("AFD", text[0]) || !stays_inside(space + 1)) raise_damaged(folder);
        list_push(arena, &record->steps, {(StepKind)text[0], space + 1, strtoull(text + 1, NULL, 10)});
    }
    return record;
}

typedef struct Steps {
    const Query *query;
    Arena *arena;
    const char *folder, *staging;
    FolderLock *lock;
    const CommitStep *first;
} Steps;

/* Does nothing if the step was done before. */
static void apply_step(void *argument, uint32_t task, uint32_t worker) {
    const Steps *steps = argument;
    const CommitStep *step = &steps->first[task];
    Arena *arena = arena_create(steps->arena);
    const char *path = path_join(arena, steps->folder, step->path);
    folder_lock_check(steps->lock);
    if (step->kind == STEP_ADD) fs_move(steps->query, arena, staged_path(arena, steps->staging, step->number), path);
    if (step->kind == STEP_REMOVE_FILE) fs_remove_file(steps->query, arena, path);
    if (step->kind == STEP_REMOVE_FOLDER) fs_remove_folder(steps->query, arena, path);
    arena_destroy(arena);
}

static uint32_t depth_of(const char *path) {
    uint32_t depth = 0;
    for (; (path = strchr(path, '/')); path++) depth++;
    return depth;
}

/* Other engines take _SUCCESS to mean that the files before it are there. */
static bool are_independent(const CommitStep *a, const CommitStep *b) {
    if (a->kind != b->kind) return false;
    if (a->kind == STEP_ADD) return name_is_hidden(a->path) == name_is_hidden(b->path);
    return a->kind == STEP_REMOVE_FILE || depth_of(a->path) == depth_of(b->path);
}

NameList record_touched_folders(Arena *arena, const CommitRecord *record) {
    NameList folders = {0};
    list_each (step, record->steps) {
        const char *path = path_join(arena, record->folder, step->path);
        for (uint32_t level = 0; level <= depth_of(step->path); level++) {
            path = path_parent(arena, path);
            list_push(arena, &folders, path);
        }
    }
    names_sort(folders);
    NameList distinct = {0};
    list_each (folder, folders)
        if (folder == folders.items || strcmp(folder[-1], *folder) != 0) list_push(arena, &distinct, *folder);
    return distinct;
}

static void sync_touched_folders(const Query *query, Arena *arena, const CommitRecord *record) {
    NameList folders = record_touched_folders(arena, record);
    list_each (folder, folders)
        if (fs_exists(query, arena, *folder)) fs_sync(*folder);
}

static void write_stamp(const Query *query, Arena *arena, const CommitRecord *record) {
    const char *path = path_join(arena, record->folder, COMMIT_STAMP_NAME);
    /* HDFS lets us delete another user's file, but not write over it. */
    if (path_kind(path) == PATH_HDFS) fs_remove_file(query, arena, path);
    fs_write(query, arena, path, record->staging_name, strlen(record->staging_name));
}

static void remove_staging(void *argument, const Query *query, Arena *arena) {
    fs_remove_tree(query, arena, argument);
}

void record_apply(const Query *query, Arena *arena, const CommitRecord *record, FolderLock *lock) {
    bool is_remote = path_is_remote(record->folder);
    Steps steps = {query, arena, record->folder, path_join(arena, record->folder, record->staging_name), lock};
    for (uint32_t done = 0, count; done < record->steps.count; done += count) {
        steps.first = &record->steps.items[done];
        count = 1;
        while (is_remote && done + count < record->steps.count && are_independent(steps.first, steps.first + count))
            count++;
        io_run(query, count, apply_step, &steps);
    }
    if (is_remote)
        write_stamp(query, arena, record);
    else
        sync_touched_folders(query, arena, record);
    folder_lock_check(lock);
    fs_remove_file(query, arena, path_join(arena, record->folder, COMMIT_RECORD_NAME));
    fs_insist(query->settings, true, steps.staging, remove_staging, (void *)steps.staging, NULL);
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const FolderEntry *)a)->name, ((const FolderEntry *)b)->name);
}

static void sort_entries(FolderEntryList entries) {
    if (entries.count) qsort(entries.items, entries.count, sizeof *entries.items, compare_names);
}

static FolderEntry *find_entry(FolderEntryList sorted, const char *name) {
    if (sorted.count == 0) return NULL;
    return bsearch(&(FolderEntry){name}, sorted.items, sorted.count, sizeof *sorted.items, compare_names);
}

void record_overlay(Arena *arena, const CommitRecord *record, const char *folder, FolderContent *content) {
    const char *place = path_below(record->folder, folder),
               *staging = path_join(arena, record->folder, record->staging_name);
    if (!place) return;
    FolderEntryList found = content->entries, added = {0}, result = {0};
    sort_entries(found);
    bool *is_removed = arena_zeros(arena, bool, found.count);
    list_each (step, record->steps) {
        const char *rest = *place ? path_below(place, step->path) : step->path;
        if (!rest || !*rest) continue;
        const char *slash = strchr(rest, '/'),
                   *name = slash ? arena_strndup(arena, rest, (size_t)(slash - rest)) : rest;
        const FolderEntry *entry = find_entry(found, name);
        if (entry && !slash && step->kind == STEP_REMOVE_FILE) is_removed[entry - found.items] = true;
        if (entry || step->kind != STEP_ADD) continue;
        list_push(arena, &added,
                  {name, .is_folder = slash, .stored_path = slash ? NULL : staged_path(arena, staging, step->number)});
    }
    for (uint32_t i = 0; i < found.count; i++)
        if (!is_removed[i]) list_push(arena, &result, found.items[i]);
    sort_entries(added);
    list_each (entry, added)
        if (entry == added.items || compare_names(entry - 1, entry) != 0) list_push(arena, &result, *entry);
    *content = (FolderContent){content->exists || added.count, result};
}

typedef struct Finish {
    const Query *query;
    Arena *arena;
    const char *folder;
} Finish;

static void finish(void *argument) {
    const Finish *work = argument;
    FolderLock *lock = fs_lock(work->query, work->arena, work->folder);
    const CommitRecord *record = lock ? record_read(work->query, work->arena, work->folder) : NULL;
    if (record) record_apply(work->query, work->arena, record, lock);
}

/* False once the record has gone. On a store a reader waits without a claim, which it may have no right to write. */
static bool is_abandoned(const Query *query, Arena *scratch, const char *folder) {
    for (uint32_t tries = 0;; tries++) {
        arena_reset(scratch);
        if (!record_read(query, scratch, folder)) return false;
        if (!path_is_remote(folder)) return true;
        if (!lock_is_claimed(query, scratch, folder)) return record_read(query, scratch, folder);
        enum { TRIES_PER_DOUBLING = 8, MOST_DOUBLINGS = 4 };
        http_pause(query, MIN(tries / TRIES_PER_DOUBLING, (uint32_t)MOST_DOUBLINGS));
    }
}

const CommitRecord *record_settle(const Query *query, Arena *arena, const char *folder) {
    Finish work = {query, arena_create(arena), folder};
    Error error;
    bool is_settled = !is_abandoned(query, work.arena, folder) || error_catch(finish, &work, &error);
    arena_destroy(work.arena);
    query_check(query);
    return is_settled ? NULL : record_read(query, arena, folder);
}

typedef struct Settling {
    Finish work;
    const CommitRecord *record;
} Settling;

static void settle(void *argument) {
    Settling *settling = argument;
    settling->record = record_settle(settling->work.query, settling->work.arena, settling->work.folder);
}

const CommitRecord *record_settle_above(const Query *query, Arena *arena, const char *folder) {
    Settling settling = {{query, arena, folder}};
    Error error;
    if (!error_catch(settle, &settling, &error) && strcmp(error.class_name, ERROR_ACCESS_DENIED) != 0)
        error_rethrow(&error);
    return settling.record;
}
