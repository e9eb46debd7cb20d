#include "storage/listing.h"

#include <fnmatch.h>
#include <stdlib.h>

#include "storage/commit_record.h"
#include "storage/local.h"

/* How long to try for a consistent look at a table that keeps changing. */
#define SETTLE_LIMIT_NANOS INT64_C(20000000000)
/* File times come from a clock that ticks at least this often, or every two seconds if they have no fraction. */
#define FINE_TICK_NANOS INT64_C(20000000)
#define COARSE_TICK_NANOS INT64_C(2000000000)

/* From this attempt at a statement on, all files are opened at once, so that no later step can miss one. */
enum { OPEN_ALL_FROM_ATTEMPT = 2 };
/* Bounds the memory of answers that wait to be taken in. */
enum { FOLDERS_AT_ONCE = 512 };

struct Listing {
    Query *query;
    Arena *arena, *scratch;
    ListingOptions options;
    Folder top;           /* Its entries are the paths, with globs expanded. */
    NameList table_roots; /* Folders above the paths in which a writer of them would put its commit record. */
    int64_t pinned_nanos; /* 0 until pinned. */
    bool missed;          /* The walk met something that had vanished. */
    bool saw_newer;       /* The walk listed a folder that may have changed since the pinned moment. */
    bool spoiled;         /* The tree has grown by something that the pinned moment may not have had. */

    bool is_remote, has_ever_missed;
    FolderEntryList *expansions;           /* Per path, from the last look. */
    LIST(const CommitRecord *) unfinished; /* Commits that could not be finished, and are read as if they were. */
    bool unfinished_changed;
};

static int64_t now_nanos(void) {
    return wall_clock_micros() * 1000;
}

static bool is_clearly_before(int64_t file_nanos, int64_t moment_nanos) {
    return file_nanos + (file_nanos % 1000000000 ? FINE_TICK_NANOS : COARSE_TICK_NANOS) < moment_nanos;
}

static int compare_entries(const void *a, const void *b) {
    return strverscmp(((const FolderEntry *)a)->name, ((const FolderEntry *)b)->name);
}

static bool same_entry(const FolderEntry *a, const FolderEntry *b) {
    return a->identity == b->identity && a->is_folder == b->is_folder && strcmp(a->name, b->name) == 0;
}

static bool passes_name_filter(const Listing *listing, const char *name) {
    return !listing->options.name_filter || fnmatch(listing->options.name_filter, name, 0) == 0;
}

/* On a store, a path that was found is looked up again only if something has vanished: a folder's own listing shows
 * changes, and a file is pinned to its version. */
static void expand_path(void *argument, uint32_t task, uint32_t worker) {
    Listing *listing = argument;
    const char *pattern = listing->options.paths.items[task];
    FolderEntryList *found = &listing->expansions[task];
    if (path_is_remote(pattern) && !listing->has_ever_missed && found->count == 1 && found->items->name == pattern)
        return;
    *found = fs_expand(listing->query, listing->is_remote ? arena_create(listing->arena) : listing->scratch, pattern);
}

static FolderEntryList expand_paths(Listing *listing) {
    NameList paths = listing->options.paths;
    if (listing->is_remote) fs_tasks_run(listing->query, true, paths.count, expand_path, listing);
    FolderEntryList entries = {0};
    for (uint32_t i = 0; i < paths.count; i++) {
        if (!listing->is_remote) expand_path(listing, i, 0);
        bool is_found = listing->options.may_be_missing;
        list_each (entry, listing->expansions[i]) {
            const char *name = path_name(entry->name);
            if (entry->name != paths.items[i] && name_is_hidden(name)) continue;
            is_found = true;
            if (entry->is_folder || passes_name_filter(listing, name)) list_push(listing->scratch, &entries, *entry);
        }
        if (!is_found) error_raise("PATH_NOT_FOUND", "Path does not exist: %s.", paths.items[i]);
    }
    return entries;
}

/* `record` is what the folder is left with, or NULL. */
static void note_unfinished(Listing *listing, const char *folder, const CommitRecord *record) {
    list_each (known, listing->unfinished) {
        if (strcmp((*known)->folder, folder) != 0) continue;
        if (record && strcmp(record->staging_name, (*known)->staging_name) == 0) return;
        *known = listing->unfinished.items[--listing->unfinished.count];
        listing->unfinished_changed = true;
        break;
    }
    if (!record) return;
    list_push(listing->arena, &listing->unfinished, record);
    listing->unfinished_changed = true;
}

static FolderContent look(Listing *listing, Folder *folder) {
    int64_t now = now_nanos();
    FileStatus status;
    folder->changed_nanos = 0;
    if (!listing->is_remote && fs_stat(listing->query, listing->scratch, folder->path, &status) &&
        is_clearly_before(status.changed_nanos, now))
        folder->changed_nanos = status.changed_nanos;
    return fs_list(listing->query, listing->scratch, folder->path);
}

/* The visible entries, on scratch. Waits for a commit that is under way in the folder, or finishes it. `fetched` is
 * optional. */
static FolderEntryList read_entries(Listing *listing, Folder *folder, const FolderContent *fetched) {
    if (folder == &listing->top) return expand_paths(listing);
    FolderContent content = fetched ? *fetched : look(listing, folder);
    const CommitRecord *unfinished = NULL;
    while (!unfinished && folder_find(content, COMMIT_RECORD_NAME)) {
        unfinished = record_settle(listing->query, listing->arena, folder->path);
        content = look(listing, folder);
    }
    note_unfinished(listing, folder->path, unfinished);
    list_each (record, listing->unfinished) record_overlay(listing->scratch, *record, folder->path, &content);
    if (!content.exists) listing->missed = listing->has_ever_missed = true;
    FolderEntryList visible = {0};
    folder->stamp = 0;
    list_each (entry, content.entries) {
        if (!name_is_hidden(entry->name) && (entry->is_folder || passes_name_filter(listing, entry->name)))
            list_push(listing->scratch, &visible, *entry);
        else if (strcmp(entry->name, COMMIT_STAMP_NAME) == 0)
            folder->stamp = entry->identity;
    }
    if (visible.count) qsort(visible.items, visible.count, sizeof *visible.items, compare_entries);
    return visible;
}

/* The partition names between the basePath option and a path. */
static PartitionNameList names_below_base(Listing *listing, const char *path, bool is_folder) {
    Arena *arena = listing->arena;
    PartitionNameList names = {0};
    if (!listing->options.base_path) return names;
    const char *base = path_absolute(arena, listing->options.base_path);
    const char *folder = path_absolute(arena, is_folder ? path : path_parent(arena, path));
    if (!path_below(base, folder))
        error_raise("INVALID_OPTIONS", "The path %s does not lie under the basePath %s.", path, base);
    char *rest = arena_strdup(arena, path_below(base, folder));
    for (const char *name; (name = strsep(&rest, "/"));) {
        PartitionName parsed;
        if (partition_name_parse(arena, name, &parsed)) list_push(arena, &names, parsed);
    }
    return names;
}

static ListedFile *file_new(Listing *listing, const char *path, const FolderEntry *entry) {
    Arena *arena = listing->arena;
    ListedFile *file = arena_new(arena, ListedFile);
    file->path = path;
    if (entry->stored_path) file->stored_path = arena_strdup(arena, entry->stored_path);
    if (!entry->status) return file;
    FileStatus *status = arena_copy(arena, entry->status, sizeof *status);
    status->version = arena_strdup(arena, status->version);
    file->status = status;
    return file;
}

static void add_table_roots(Listing *listing, const Folder *root) {
    const char *path = root->path;
    for (bool climb = root->is_file; climb || strchr(path_name(path), '='); climb = false) {
        path = path_parent(listing->arena, path);
        NameList *known = &listing->table_roots;
        for (uint32_t i = known->count; i-- > 0;)
            if (strcmp(known->items[i], path) == 0) return;
        list_push(listing->arena, known, path);
    }
}

static bool is_excluded(const Listing *listing, const char *path) {
    list_each (excluded, listing->options.excluded)
        if (strcmp(*excluded, path) == 0) return true;
    return false;
}

static Folder *folder_new(Listing *listing, const Folder *parent, const FolderEntry *entry) {
    Arena *arena = listing->arena;
    Folder *folder = arena_new(arena, Folder);
    if (parent == &listing->top) {
        folder->path = entry->name;
        folder->names = names_below_base(listing, entry->name, entry->is_folder);
        folder->listed = folder->is_file = !entry->is_folder;
        if (folder->is_file) list_push(arena, &folder->files, file_new(listing, entry->name, entry));
        add_table_roots(listing, folder);
        return folder;
    }
    folder->path = path_join(arena, parent->path, entry->name);
    folder->names = parent->names;
    /* It stands as a folder that holds nothing. */
    folder->listed = folder->is_file = is_excluded(listing, folder->path);
    PartitionName name;
    folder->is_partition = !listing->options.recursive && partition_name_parse(arena, entry->name, &name);
    if (folder->is_partition) {
        uint32_t count = parent->names.count + 1;
        folder->names = (PartitionNameList){arena_array(arena, PartitionName, count), count, count};
        for (uint32_t i = 0; i < count; i++) folder->names.items[i] = i + 1 < count ? parent->names.items[i] : name;
    }
    return folder;
}

static void close_files(const Folder *folder) {
    list_each (file, folder->files)
        if ((*file)->opened) file_close(&(*file)->handle);
    list_each (child, folder->folders) close_files(*child);
}

void listing_close(Listing *listing) {
    close_files(&listing->top);
}

/* Steps through a folder's former entries beside its new ones. */
typedef struct FormerEntries {
    Folder folder;
    bool all_folders;
    uint32_t entry, child, file;
} FormerEntries;

static void drop_former_entry(FormerEntries *former) {
    if (former->folder.entries.items[former->entry++].is_folder || former->all_folders) {
        close_files(former->folder.folders.items[former->child++]);
        return;
    }
    ListedFile *file = former->folder.files.items[former->file++];
    if (file->opened) file_close(&file->handle);
}

/* Drops the former entries before this one. Returns whether the next one left is the same. */
static bool seek_former_entry(FormerEntries *former, const FolderEntry *entry) {
    while (former->entry < former->folder.entries.count) {
        const FolderEntry *next = &former->folder.entries.items[former->entry];
        if (same_entry(next, entry)) return true;
        if (compare_entries(next, entry) > 0) return false;
        drop_former_entry(former);
    }
    return false;
}

/* Keeps what is known of the entries that stay. */
static void set_entries(Listing *listing, Folder *folder, FolderEntryList entries) {
    Arena *arena = listing->arena;
    FormerEntries former = {.folder = *folder, .all_folders = folder == &listing->top};
    folder->entries = (FolderEntryList){arena_array(arena, FolderEntry, entries.count), 0, entries.count};
    folder->folders = (FolderList){0};
    folder->files = (ListedFileList){0};
    list_each (found, entries) {
        bool stays = seek_former_entry(&former, found);
        FolderEntry entry = *found;
        entry.name = stays ? former.folder.entries.items[former.entry++].name : arena_strdup(arena, found->name);
        list_push(arena, &folder->entries, {entry.name, entry.identity, entry.is_folder});
        if (entry.is_folder || former.all_folders) {
            list_push(arena, &folder->folders,
                      stays ? former.folder.folders.items[former.child++] : folder_new(listing, folder, &entry));
        } else {
            list_push(arena, &folder->files,
                      stays ? former.folder.files.items[former.file++]
                            : file_new(listing, path_join(arena, folder->path, entry.name), found));
        }
    }
    while (former.entry < former.folder.entries.count) drop_former_entry(&former);
}

static void take_in(Listing *listing, Folder *folder, const FolderContent *fetched) {
    query_check(listing->query);
    set_entries(listing, folder, read_entries(listing, folder, fetched));
    arena_reset(listing->scratch);
    folder->listed = true;
    if (!folder->changed_nanos || !is_clearly_before(folder->changed_nanos, listing->pinned_nanos))
        listing->saw_newer = true;
}

void listing_list(Listing *listing, Folder *folder) {
    if (!folder->listed) take_in(listing, folder, NULL);
}

/* Of the folders from `first` on, up to FOLDERS_AT_ONCE. What the arena held before goes. */
static const FolderContent *fetch_some(const Listing *listing, Arena *arena, FolderList folders, uint32_t first) {
    arena_reset(arena);
    NameList paths = {0};
    for (uint32_t i = first; i < folders.count && paths.count < FOLDERS_AT_ONCE; i++)
        list_push(arena, &paths, folders.items[i]->path);
    return fs_list_all(listing->query, arena, paths);
}

void listing_list_all(Listing *listing, FolderList folders, uint32_t level) {
    if (!listing->is_remote) return;
    Arena *arena = arena_create(listing->arena), *answers = arena_create(arena);
    FolderList unlisted = {0};
    list_each (folder, folders)
        if (!(*folder)->listed && (*folder)->names.count <= level) list_push(arena, &unlisted, *folder);
    const FolderContent *contents = NULL;
    for (uint32_t i = 0; i < unlisted.count; i++) {
        if (i % FOLDERS_AT_ONCE == 0) contents = fetch_some(listing, answers, unlisted, i);
        take_in(listing, unlisted.items[i], &contents[i % FOLDERS_AT_ONCE]);
    }
    arena_destroy(arena);
}

bool listing_open(Listing *listing, ListedFile *file) {
    if (file->opened) return true;
    const FileStatus *status = file->status;
    if (listing->top.is_file && status) {
        file_open_version(listing->query, listing->arena, file->path, status->size, status->version, &file->handle);
        return file->opened = true;
    }
    const char *path = file->stored_path ? file->stored_path : file->path;
    file->opened = file_open(listing->query, listing->arena, path, status, &file->handle);
    file->handle.source.path = file->path;
    if (!file->opened && !path_is_remote(path) && local_is_link(path))
        error_raise("FAILED_READ_FILE.NO_HINT", "The link %s leads to no file.", file->path);
    if (!file->opened && listing->top.is_file)
        error_raise(ERROR_FILE_CHANGED, "The file %s, which the table's log names, does not exist.", file->path);
    if (!file->opened) listing->missed = true;
    /* A newer file may have taken the place of the one that was listed. */
    if (file->opened && !status && !is_clearly_before(file->handle.status.changed_nanos, listing->pinned_nanos))
        listing->saw_newer = true;
    return file->opened;
}

Listing *listing_create(Query *query, ListingOptions options) {
    Listing *listing = arena_new(query->arena, Listing);
    *listing = (Listing){.query = query, .options = options, .arena = arena_create(query->arena)};
    listing->scratch = arena_create(listing->arena);
    listing->expansions = arena_zeros(listing->arena, FolderEntryList, options.paths.count);
    list_each (path, options.paths) listing->is_remote |= path_is_remote(*path);
    listing_list(listing, &listing->top);
    return listing;
}

static bool same_values(PartitionNameList a, PartitionNameList b) {
    for (uint32_t i = 0; i < a.count; i++) {
        const char *left = a.items[i].value, *right = b.items[i].value;
        if (left && right ? strcmp(left, right) != 0 : left != right) return false;
    }
    return true;
}

Listing *listing_of_files(Query *query, const char *folder, KnownFileList files) {
    Arena *arena = arena_create(query->arena);
    Listing *listing = arena_new(arena, Listing);
    *listing = (Listing){query, arena, arena_create(arena), .top = {.listed = true, .is_file = true}};
    list_push(arena, &listing->options.paths, folder);
    Folder *partition = NULL;
    list_each (file, files) {
        if (!partition || !same_values(partition->names, file->names)) {
            partition = arena_new(arena, Folder);
            *partition = (Folder){path_parent(arena, file->path), file->names, .listed = true, .is_file = true};
            list_push(arena, &listing->top.folders, partition);
        }
        FileStatus status = {.size = file->size, .version = file->version};
        ListedFile *listed = file_new(listing, file->path, &(FolderEntry){.status = file->version ? &status : NULL});
        listed->statistics = file->statistics;
        list_push(arena, &partition->files, listed);
    }
    return listing;
}

FolderList listing_roots(const Listing *listing) {
    return listing->top.folders;
}

/* An empty one may have been emptied after its parent was listed, and after a successor had come. */
static bool has_empty_folder(const Folder *folder) {
    list_each (child, folder->folders)
        if ((*child)->listed && !(*child)->is_file && ((*child)->entries.count == 0 || has_empty_folder(*child)))
            return true;
    return false;
}

/* Whether the entries are the folder's, but for folders that have come and unlisted ones that have gone. */
static bool keeps_what_was_seen(const Folder *folder, FolderEntryList entries) {
    uint32_t next = 0, child = 0;
    list_each (former, folder->entries) {
        while (next < entries.count && entries.items[next].is_folder &&
               compare_entries(&entries.items[next], former) < 0)
            next++;
        bool was_seen = !former->is_folder || folder->folders.items[child++]->listed;
        if (next < entries.count && same_entry(&entries.items[next], former))
            next++;
        else if (was_seen)
            return false;
    }
    while (next < entries.count && entries.items[next].is_folder) next++;
    return next == entries.count;
}

/* Looks at one folder again, and unless the listing is pinned takes in what it finds. */
static bool folder_is_unchanged(Listing *listing, Folder *folder, const FolderContent *fetched, bool is_lenient) {
    FileStatus status;
    if (folder->changed_nanos && !listing->unfinished_changed && listing->unfinished.count == 0 &&
        fs_stat(listing->query, listing->scratch, folder->path, &status) &&
        status.changed_nanos == folder->changed_nanos)
        return true;
    uint64_t stamp = folder->stamp;
    FolderEntryList entries = read_entries(listing, folder, fetched);
    bool same = entries.count == folder->entries.count;
    for (uint32_t i = 0; same && i < entries.count; i++)
        same = same_entry(&entries.items[i], &folder->entries.items[i]);
    same = same || (is_lenient && keeps_what_was_seen(folder, entries));
    same &= stamp == folder->stamp;
    if (!same && !listing->pinned_nanos) set_entries(listing, folder, entries);
    if (!same && listing->pinned_nanos) folder->changed_nanos = 0;
    arena_reset(listing->scratch);
    return same;
}

static void collect_listed(Arena *arena, const Folder *parent, FolderList *listed) {
    list_each (folder, parent->folders) {
        if (!(*folder)->listed || (*folder)->is_file) continue;
        list_push(arena, listed, *folder);
        collect_listed(arena, *folder, listed);
    }
}

static bool remote_tree_is_unchanged(Listing *listing, bool is_lenient) {
    Arena *arena = arena_create(listing->arena), *answers = arena_create(arena);
    bool same = folder_is_unchanged(listing, &listing->top, NULL, false);
    is_lenient = is_lenient && !has_empty_folder(&listing->top);
    FolderList listed = {0};
    collect_listed(arena, &listing->top, &listed);
    const FolderContent *contents = NULL;
    for (uint32_t i = 0; i < listed.count; i++) {
        if (i % FOLDERS_AT_ONCE == 0) contents = fetch_some(listing, answers, listed, i);
        same &= folder_is_unchanged(listing, listed.items[i], &contents[i % FOLDERS_AT_ONCE], is_lenient);
    }
    arena_destroy(arena);
    return same;
}

/* With `quick`, stops at the first change, so that the next look comes soon after. */
static bool tree_is_unchanged(Listing *listing, Folder *folder, bool quick) {
    if (!folder->listed || folder->is_file) return true;
    bool same = folder_is_unchanged(listing, folder, NULL, false);
    list_each (child, folder->folders) {
        if (quick && !same) break;
        same &= tree_is_unchanged(listing, *child, quick && folder == &listing->top);
    }
    return same;
}

typedef struct Roots {
    const Listing *listing;
    const CommitRecord **records;
} Roots;

static void settle_root(void *argument, uint32_t task, uint32_t worker) {
    const Roots *roots = argument;
    const Listing *listing = roots->listing;
    Arena *arena = arena_create(listing->arena);
    roots->records[task] = record_settle_above(listing->query, arena, listing->table_roots.items[task]);
    if (!roots->records[task]) arena_destroy(arena);
}

static void settle_table_roots(Listing *listing) {
    NameList paths = listing->table_roots;
    Roots roots = {listing, arena_array(listing->scratch, const CommitRecord *, paths.count)};
    if (listing->is_remote) fs_tasks_run(listing->query, true, paths.count, settle_root, &roots);
    for (uint32_t i = 0; i < paths.count; i++) {
        if (!listing->is_remote) settle_root(&roots, i, 0);
        note_unfinished(listing, paths.items[i], roots.records[i]);
    }
}

static bool is_unchanged(Listing *listing, bool quick) {
    listing->unfinished_changed = false;
    settle_table_roots(listing);
    bool same = listing->is_remote ? remote_tree_is_unchanged(listing, quick)
                                   : tree_is_unchanged(listing, &listing->top, quick);
    return same && !listing->unfinished_changed;
}

static void open_all(Listing *listing, Folder *folder) {
    listing_list(listing, folder);
    list_each (file, folder->files) listing_open(listing, *file);
    listing_list_all(listing, folder->folders, UINT32_MAX);
    list_each (child, folder->folders)
        if ((*child)->is_partition || folder == &listing->top) open_all(listing, *child);
}

static void run_walk(Listing *listing, Arena *scratch, ListingWalk walk, void *context) {
    query_check(listing->query);
    arena_reset(scratch);
    listing->missed = listing->saw_newer = false;
    walk(context, scratch);
}

static _Noreturn void raise_changed(const Listing *listing, const char *class_name) {
    error_raise(class_name, "The files under %s changed while the query listed them.", listing->options.paths.items[0]);
}

static void check_deadline(const Listing *listing, int64_t start_nanos) {
    if (clock_nanos() - start_nanos > SETTLE_LIMIT_NANOS) raise_changed(listing, "FAILED_READ_FILE.KEEPS_CHANGING");
}

void listing_peek(Listing *listing, Arena *scratch, ListingWalk walk, void *context) {
    if (listing->pinned_nanos) {
        listing_pin(listing, scratch, walk, context);
        return;
    }
    for (int64_t start = clock_nanos();; check_deadline(listing, start)) {
        run_walk(listing, scratch, walk, context);
        if (!listing->missed) return;
        is_unchanged(listing, false);
    }
}

void listing_pin(Listing *listing, Arena *scratch, ListingWalk walk, void *context) {
    if (listing->pinned_nanos) {
        run_walk(listing, scratch, walk, context);
        listing->spoiled |= listing->missed || (listing->saw_newer && !is_unchanged(listing, true));
        if (listing->spoiled) raise_changed(listing, ERROR_FILE_CHANGED);
        return;
    }
    bool is_first = true;
    for (int64_t start = clock_nanos();; check_deadline(listing, start)) {
        run_walk(listing, scratch, walk, context);
        if (listing->query->attempt >= OPEN_ALL_FROM_ATTEMPT) open_all(listing, &listing->top);
        bool missed = listing->missed;
        int64_t moment = now_nanos();
        if (is_unchanged(listing, !missed) && !missed) {
            listing->pinned_nanos = moment;
            return;
        }
        /* The first pass over a large table on a store may alone take longer than the limit. */
        if (is_first) start = clock_nanos();
        is_first = false;
    }
}
