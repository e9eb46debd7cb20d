#include "exec/scan_share.h"

#include "catalog/shared_files.h"
#include "exec/scan_state.h"

enum { GUESSED_SPLIT_ROWS = 1 << 16 };

ScanShare scan_share_of(const Scan *scan, Arena *arena, IndexList morsels) {
    ScanShare share = {.schema_path = table_schema_path(scan->plan->table)};
    const ScanFile *last = NULL;
    list_each (index, morsels) {
        const Morsel *morsel = &scan->morsels.items[*index];
        if (morsel->file != last) list_push(arena, &share.files, table_file_known(arena, morsel->file->table_file));
        last = morsel->file;
        list_push(arena, &share.pieces, {share.files.count - 1, morsel->part, morsel->first_row, morsel->end_row});
    }
    return share;
}

uint64_t scan_morsel_rows(const Scan *scan, uint32_t index) {
    const Morsel *morsel = &scan->morsels.items[index];
    return morsel->file->parquet ? morsel->end_row - morsel->first_row : GUESSED_SPLIT_ROWS;
}

ColumnFilterList scan_share_filters(Arena *arena, const ScanShare *share, ColumnFilterList own) {
    ColumnFilterList all = {0};
    list_extend(arena, &all, share->filters);
    list_extend(arena, &all, own);
    return all;
}

void scan_close_shared(Scan *scan) {
    scan->steps.count = 0;
    scan_close(scan);
}

/* The files are those of the share, in its order, less those that its filters have ruled out. */
void scan_take_share(Scan *scan, const ScanFile *files) {
    const ScanShare *share = scan->plan->table->share;
    uint32_t count = scan->selection.files.count, place = 0;
    const ScanFile **found = arena_zeros(scan->arena, const ScanFile *, share->files.count);
    for (uint32_t i = 0; i < share->files.count && place < count; i++)
        if (strcmp(files[place].table_file->source->path, share->files.items[i].path) == 0) found[i] = &files[place++];
    ASSERT(place == count);
    list_each (piece, share->pieces) {
        const ScanFile *file = found[piece->file];
        if (file && (file->records || scan_row_group_may_match(scan, file, piece->part)))
            list_push(scan->arena, &scan->morsels, {file, piece->part, piece->first_row, piece->end_row});
    }
}
