#include "storage/listing.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <time.h>

#include "storage/commit.h"

/* How long to try for a consistent look at a table that keeps changing. */
#define SETTLE_LIMIT_NANOS INT64_C(20000000000)
/* File times come from a clock that ticks at least this often, or every two seconds if they have no fraction. */
#define FINE_TICK_NANOS INT64_C(20000000)
#define COARSE_TICK_NANOS INT64_C(2000000000)

/* From this attempt at a statement on, all files are opened at once, so that no later step can miss one. */
enum { OPEN_ALL_FROM_ATTEMPT = 2 };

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
};

static int64_t now_nanos(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return timespec_nanos(now);
}

static bool is_clearly_before(int64_t file_nanos, int64_t moment_nanos) {
    return file_nanos + (file_nanos % 1000000000 ? FINE_TICK_NANOS : COARSE_TICK_NANOS) < moment_nanos;
}

static int compare_entries(const void *a, const void *b) {
    return strverscmp(((const FolderEntry *)a)->name, ((const FolderEntry *)b)->name);
}

static bool same_entry(const FolderEntry *a, const FolderEntry *b) {
    return a->inode == b->inode && a->is_folder == b->is_folder && strcmp(a->name, b->name) == 0;
}

static bool passes_name_filter(const Listing *listing, const char *name) {
    return !listing->options.name_filter || fnmatch(listing->options.name_filter, name, 0) == 0;
}

static FolderEntryList expand_paths(Listing *listing) {
    FolderEntryList entries = {0};
    list_each (pattern, listing->options.paths) {
        NameList paths = local_expand(listing->scratch, *pattern);
        if (paths.count == 0 && !listing->options.may_be_missing)
            error_raise("PATH_NOT_FOUND", "Path does not exist: %s.", *pattern);
        list_each (path, paths) {
            struct stat status;
            if (!local_stat(*path, &status)) continue;
            bool is_folder = S_ISDIR(status.st_mode);
            if (is_folder || passes_name_filter(listing, path_name(*path)))
                list_push(listing->scratch, &entries, {*path, status.st_ino, is_folder});
        }
    }
    return entries;
}

/* The visible entries, on scratch. Waits for a commit that is under way in the folder, or finishes it. */
static FolderEntryList read_entries(Listing *listing, Folder *folder) {
    if (folder == &listing->top) return expand_paths(listing);
    int64_t now = now_nanos();
    struct stat status;
    FolderEntryList entries = {0}, visible = {0};
    folder->changed_nanos = 0;
    if (!local_stat(folder->path, &status) || !local_list(listing->scratch, folder->path, &entries)) {
        listing->missed = true;
        return visible;
    }
    list_each (entry, entries) {
        if (strcmp(entry->name, COMMIT_RECORD_NAME) == 0) {
            commit_finish_pending(listing->query, folder->path);
            return read_entries(listing, folder);
        }
        if (!name_is_hidden(entry->name) && (entry->is_folder || passes_name_filter(listing, entry->name)))
            list_push(listing->scratch, &visible, *entry);
    }
    if (visible.count) qsort(visible.items, visible.count, sizeof *visible.items, compare_entries);
    int64_t changed = timespec_nanos(status.st_ctim);
    if (is_clearly_before(changed, now)) folder->changed_nanos = changed;
    return visible;
}

/* The partition names between the basePath option and a path. */
static PartitionNameList names_below_base(Listing *listing, const char *path, bool is_folder) {
    Arena *arena = listing->arena;
    PartitionNameList names = {0};
    if (!listing->options.base_path) return names;
    const char *base = path_absolute(arena, listing->options.base_path);
    const char *folder = path_absolute(arena, is_folder ? path : path_parent(arena, path));
    size_t length = strlen(base);
    if (strncmp(folder, base, length) != 0 || (folder[length] && folder[length] != '/'))
        error_raise("INVALID_OPTIONS", "The path %s does not lie under the basePath %s.", path, base);
    char *rest = arena_strdup(arena, folder + length);
    for (const char *name; (name = strsep(&rest, "/"));) {
        PartitionName parsed;
        if (partition_name_parse(arena, name, &parsed)) list_push(arena, &names, parsed);
    }
    return names;
}

static ListedFile *file_new(Listing *listing, const char *path) {
    ListedFile *file = arena_new(listing->arena, ListedFile);
    file->path = path;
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
        if (folder->is_file) list_push(arena, &folder->files, file_new(listing, entry->name));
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
        if ((*file)->opened) local_file_close(&(*file)->local);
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
    if (file->opened) local_file_close(&file->local);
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
        list_push(arena, &folder->entries, entry);
        if (entry.is_folder || former.all_folders) {
            list_push(arena, &folder->folders,
                      stays ? former.folder.folders.items[former.child++] : folder_new(listing, folder, &entry));
        } else {
            list_push(arena, &folder->files,
                      stays ? former.folder.files.items[former.file++]
                            : file_new(listing, path_join(arena, folder->path, entry.name)));
        }
    }
    while (former.entry < former.folder.entries.count) drop_former_entry(&former);
}

void listing_list(Listing *listing, Folder *folder) {
    if (folder->listed) return;
    query_check(listing->query);
    set_entries(listing, folder, read_entries(listing, folder));
    arena_reset(listing->scratch);
    folder->listed = true;
    if (!folder->changed_nanos || !is_clearly_before(folder->changed_nanos, listing->pinned_nanos))
        listing->saw_newer = true;
}

bool listing_open(Listing *listing, ListedFile *file) {
    if (file->opened) return true;
    file->opened = local_file_open(listing->arena, file->path, &file->local);
    struct stat status;
    if (!file->opened && lstat(file->path, &status) == 0 && S_ISLNK(status.st_mode))
        error_raise("FAILED_READ_FILE.NO_HINT", "The link %s leads to no file.", file->path);
    if (!file->opened && listing->top.is_file)
        error_raise(ERROR_FILE_CHANGED, "The file %s, which the table's log names, does not exist.", file->path);
    if (!file->opened) listing->missed = true;
    /* A newer file may have taken the place of the one that was listed. */
    if (file->opened && !is_clearly_before(file->local.changed_nanos, listing->pinned_nanos)) listing->saw_newer = true;
    return file->opened;
}

Listing *listing_create(Query *query, ListingOptions options) {
    Listing *listing = arena_new(query->arena, Listing);
    *listing = (Listing){.query = query, .options = options, .arena = arena_create(query->arena)};
    listing->scratch = arena_create(listing->arena);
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
        ListedFile *listed = file_new(listing, file->path);
        listed->statistics = file->statistics;
        list_push(arena, &partition->files, listed);
    }
    return listing;
}

FolderList listing_roots(const Listing *listing) {
    return listing->top.folders;
}

/* Looks at one folder again, and unless the listing is pinned takes in what it finds. */
static bool folder_is_unchanged(Listing *listing, Folder *folder) {
    struct stat status;
    if (folder->changed_nanos && local_stat(folder->path, &status) &&
        timespec_nanos(status.st_ctim) == folder->changed_nanos)
        return true;
    FolderEntryList entries = read_entries(listing, folder);
    bool same = entries.count == folder->entries.count;
    for (uint32_t i = 0; same && i < entries.count; i++)
        same = same_entry(&entries.items[i], &folder->entries.items[i]);
    if (!same && !listing->pinned_nanos) set_entries(listing, folder, entries);
    if (!same && listing->pinned_nanos) folder->changed_nanos = 0;
    arena_reset(listing->scratch);
    return same;
}

/* With `quick`, stops at the first change, so that the next look comes soon after. */
static bool tree_is_unchanged(Listing *listing, Folder *folder, bool quick) {
    if (!folder->listed || folder->is_file) return true;
    bool same = folder_is_unchanged(listing, folder);
    list_each (child, folder->folders) {
        if (quick && !same) break;
        same &= tree_is_unchanged(listing, *child, quick && folder == &listing->top);
    }
    return same;
}

static bool is_unchanged(Listing *listing, bool quick) {
    list_each (root, listing->table_roots) commit_finish_pending(listing->query, *root);
    return tree_is_unchanged(listing, &listing->top, quick);
}

static void open_all(Listing *listing, Folder *folder) {
    listing_list(listing, folder);
    list_each (file, folder->files) listing_open(listing, *file);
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
    for (int64_t start = clock_nanos();; check_deadline(listing, start)) {
        run_walk(listing, scratch, walk, context);
        if (listing->query->attempt >= OPEN_ALL_FROM_ATTEMPT) open_all(listing, &listing->top);
        bool missed = listing->missed;
        int64_t moment = now_nanos();
        if (is_unchanged(listing, !missed) && !missed) {
            listing->pinned_nanos = moment;
            return;
        }
    }
}
