/* A tree of folders and files, listed lazily, that can be pinned to one moment. Only for the driving thread.
 *
 * A caller describes what it needs as a walk over the tree. listing_pin repeats the walk until a second look finds
 * every listed folder as it was: all that was seen then existed together between the two looks. A repeat costs only
 * what changed, and open files outlive their deletion. Once pinned the tree never changes, and may grow only by
 * folders that are still as they were at that moment.
 *
 * A look at a store is slow, and a busy table might never hold still for two. There the second look passes over
 * folders that have come, and unlisted ones that have gone, unless miter has committed to the table meanwhile. */
#pragma once

#include "base/query.h"
#include "storage/file_system.h"
#include "storage/partition_name.h"

typedef struct ListedFile {
    const char *path;
    const char *statistics; /* From a KnownFile. */
    bool opened;
    File handle;
    const FileStatus *status;     /* As a store listed it, or NULL. */
    const char *stored_path;      /* As FolderEntry has it. */
    _Atomic(const void *) footer; /* For the listing's user. */
} ListedFile;
typedef LIST(ListedFile *) ListedFileList;

typedef struct Folder Folder;
typedef LIST(Folder *) FolderList;

struct Folder {
    const char *path;
    PartitionNameList names; /* From the table's root down to here. */
    bool is_partition;       /* It adds a name to its parent's. */

    /* Set by listing_list, without hidden entries, and with numbers in names sorted by value. */
    FolderList folders;
    ListedFileList files;

    bool listed;
    bool is_file;            /* A file that the user named stands as a folder that holds only it. */
    FolderEntryList entries; /* Sorted. */
    int64_t changed_nanos;   /* 0 if it changed so lately that a further change might get the same time. */
    uint64_t stamp;          /* On a store, changes with each commit to it. */
};

typedef struct ListingOptions {
    NameList paths;          /* Files, folders and globs. */
    const char *base_path;   /* Where partition names start, if above the paths. */
    const char *name_filter; /* A glob for the names of files, or NULL. */
    NameList excluded;       /* Folders to pass over. */
    bool recursive;          /* No folder is a partition. */
    bool may_be_missing;     /* A path that does not exist is empty, not an error. */
} ListingOptions;

typedef struct Listing Listing;

Listing *listing_create(Query *query, ListingOptions options);

/* A file that a table's log names. */
typedef struct KnownFile {
    const char *path;
    PartitionNameList names;
    const char *statistics; /* As the log has them, or NULL. */
    const char *version;    /* Optional: as file_open_version takes it, with the size. */
    uint64_t size;
} KnownFile;
typedef LIST(KnownFile) KnownFileList;

/* A listing that never looks at a folder, and raises for a file that is missing. */
Listing *listing_of_files(Query *query, const char *folder, KnownFileList files);

FolderList listing_roots(const Listing *listing);
/* Lists the folder unless it has been. One that has vanished is empty. */
void listing_list(Listing *listing, Folder *folder);
/* The same for many, which a store is asked for at once. Passes over those with more than `level` partition names. */
void listing_list_all(Listing *listing, FolderList folders, uint32_t level);
/* Opens the file unless it has been. False if it has vanished. */
bool listing_open(Listing *listing, ListedFile *file);

void listing_close(Listing *listing);

/* May run many times. What it returns goes on scratch, which is reset before each run. */
typedef void (*ListingWalk)(void *context, Arena *scratch);

/* For estimates and schemas: repeats the walk only if something that it needed had vanished. */
void listing_peek(Listing *listing, Arena *scratch, ListingWalk walk, void *context);
/* For results. Raises ERROR_FILE_CHANGED if the walk needs what the pinned moment no longer has. */
void listing_pin(Listing *listing, Arena *scratch, ListingWalk walk, void *context);
