/* A scan on a cluster. The driver opens it, which settles its files and morsels, and gives each task some of those. */
#pragma once

#include "exec/scan.h"
#include "storage/listing.h"

typedef struct ScanPiece {
    uint32_t file, part;
    uint64_t first_row, end_row;
} ScanPiece;

typedef struct ScanShare {
    KnownFileList files;
    const char *schema_path;
    LIST(ScanPiece) pieces;
    ColumnFilterList filters; /* From joins in other stages. */
} ScanShare;

/* For morsels in ascending order. */
ScanShare scan_share_of(const Scan *scan, Arena *arena, IndexList morsels);
/* The share's filters and a task's own. */
ColumnFilterList scan_share_filters(Arena *arena, const ScanShare *share, ColumnFilterList own);
/* Before filtering. A guess for files of text. */
uint64_t scan_morsel_rows(const Scan *scan, uint32_t morsel);
/* As scan_close, for a scan that tasks have read in its place. */
void scan_close_shared(Scan *scan);
