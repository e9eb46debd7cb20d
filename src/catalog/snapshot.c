/* Chooses a scan's files. Partitions are pruned level by level, so a folder is listed only if its name can match. */
#include "catalog/file_checks.h"
#include "catalog/table_state.h"
#include "eval/eval.h"

typedef struct SelectedFile {
    TableFile file;
    ListedFile *listed;
    const Folder *folder;
    atomic_bool checked;
    _Atomic(RecordFile *) records;
} SelectedFile;

typedef struct Partition {
    Folder *folder;
    ListedFileList files;
} Partition;

typedef struct Pruning {
    Snapshot *snapshot;
    PartitionFilter filter;
    FieldList fields;     /* The partition fields. */
    ExprList *conditions; /* Per level: the conjuncts that can be judged there. */
    ExprList remaining;

    /* What the walk found. */
    LIST(Partition) partitions;
    uint32_t pruned_count;

    /* For snapshot_extreme. */
    uint32_t extreme_level;
    bool wants_greatest;
    const Vector *extreme;
} Pruning;

/* The partition level of a column that the scan reads, or a negative number for a column of the files. */
static int column_level(const Pruning *pruning, uint32_t position) {
    return (int)pruning->filter.fields.items[position] - (int)table_data_fields(pruning->snapshot->table).count;
}

static bool is_subquery(const Expr *expr) {
    return expr->subquery != NULL;
}

/* The deepest level that the conjunct reads, or -1 if folder names cannot decide it. */
static int conjunct_level(const Pruning *pruning, Arena *arena, const Expr *conjunct) {
    if (!expr_is_deterministic(conjunct) || expr_any(conjunct, is_subquery)) return -1;
    ColumnList columns = {0};
    expr_collect_columns(arena, conjunct, &columns);
    int deepest = -1;
    list_each (column, columns) {
        int position = columns_find(pruning->filter.columns, column->id);
        int level = position < 0 ? -1 : column_level(pruning, (uint32_t)position);
        if (level < 0) return -1;
        deepest = MAX(deepest, level);
    }
    return deepest;
}

static Pruning pruning_start(Query *query, const Table *table, PartitionFilter filter) {
    Arena *arena = query->arena;
    Pruning pruning = {.snapshot = table->snapshot, .filter = filter, .fields = table_partition_fields(table)};
    pruning.conditions = arena_zeros(arena, ExprList, pruning.fields.count + 1);
    ExprList conjuncts = expr_conjuncts(arena, filter.condition);
    int deepest = 0;
    list_each (conjunct, conjuncts) {
        int level = pruning.fields.count ? conjunct_level(&pruning, arena, *conjunct) : -1;
        if (level < 0) {
            list_push(arena, &pruning.remaining, *conjunct);
            continue;
        }
        deepest = MAX(deepest, level);
        /* An earlier conjunct may be there to guard it. */
        list_push(arena, &pruning.conditions[expr_can_raise(*conjunct) ? deepest : level], *conjunct);
    }
    return pruning;
}

static const Vector *level_values(const Pruning *pruning, Arena *arena, FolderList folders, uint32_t level) {
    return partitions_values(pruning->snapshot->query, arena, folders, &pruning->fields.items[level], level);
}

static FolderList keep_rows(FolderList folders, const uint32_t *rows, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) folders.items[i] = folders.items[rows[i]];
    return (FolderList){folders.items, count};
}

static FolderList apply_conditions(const Pruning *pruning, Arena *scratch, FolderList folders, uint32_t level) {
    ColumnList input = {0};
    Batch *batch = batch_new(scratch, pruning->filter.columns.count, folders.count);
    for (uint32_t i = 0; i < pruning->filter.columns.count; i++) {
        int known = column_level(pruning, i);
        if (known < 0 || known > (int)level) continue;
        batch->columns[input.count] = level_values(pruning, scratch, folders, (uint32_t)known);
        list_push(scratch, &input, pruning->filter.columns.items[i]);
    }
    batch->column_count = input.count;
    ExprList condition = EXPRS(scratch, expr_and(scratch, pruning->conditions[level]));
    Evaluator *evaluator = evaluator_create(arena_create(scratch), pruning->snapshot->query, condition, input);
    uint32_t *rows = arena_array(scratch, uint32_t, folders.count);
    return keep_rows(folders, rows, evaluator_select(evaluator, scratch, batch, rows));
}

static FolderList apply_runtime_filters(const Pruning *pruning, Arena *scratch, FolderList folders, uint32_t level) {
    uint32_t field = table_data_fields(pruning->snapshot->table).count + level;
    uint32_t *rows = arena_array(scratch, uint32_t, folders.count);
    const Vector *values = level_values(pruning, scratch, folders, level);
    return keep_rows(folders, rows, pruning->filter.select(pruning->filter.context, field, values, rows));
}

/* From folders that have `level` names to those with one more that may match. */
static FolderList prune_level(Pruning *pruning, Arena *scratch, FolderList folders, uint32_t level) {
    FolderList below = partitions_descend(pruning->snapshot, scratch, folders, pruning->fields, level), kept = {0};
    for (uint32_t first = 0; first < below.count; first += BATCH_MAX_ROWS) {
        FolderList slice = {below.items + first, MIN(below.count - first, (uint32_t)BATCH_MAX_ROWS)};
        if (pruning->conditions[level].count) slice = apply_conditions(pruning, scratch, slice, level);
        if (pruning->filter.select && slice.count) slice = apply_runtime_filters(pruning, scratch, slice, level);
        list_extend(scratch, &kept, slice);
    }
    pruning->pruned_count += below.count - kept.count;
    return kept;
}

static FolderList prune_levels(Pruning *pruning, Arena *scratch, FolderList folders, uint32_t first, uint32_t end) {
    for (uint32_t level = first; level < end; level++) folders = prune_level(pruning, scratch, folders, level);
    return folders;
}

static void walk_selected(void *context, Arena *scratch) {
    Pruning *pruning = context;
    pruning->partitions.items = NULL;
    pruning->partitions.count = pruning->partitions.capacity = pruning->pruned_count = 0;
    FolderList roots = listing_roots(pruning->snapshot->listing);
    FolderList folders = prune_levels(pruning, scratch, roots, 0, pruning->fields.count);
    listing_list_all(pruning->snapshot->listing, folders, UINT32_MAX);
    list_each (folder, folders) {
        Partition partition = {*folder};
        partition_files(pruning->snapshot, scratch, *folder, UINT32_MAX, &partition.files);
        if (partition.files.count) list_push(scratch, &pruning->partitions, partition);
    }
}

static void add_files(Arena *arena, const Partition *partition, const Vector **values, TableFileList *files) {
    list_each (listed, partition->files) {
        SelectedFile *selected = arena_new(arena, SelectedFile);
        selected->file = (TableFile){&(*listed)->handle.source, values, (*listed)->statistics};
        selected->listed = *listed;
        selected->folder = partition->folder;
        list_push(arena, files, &selected->file);
    }
}

static void pin(Snapshot *snapshot, Arena *scratch, ListingWalk walk, Pruning *pruning) {
    listing_pin(snapshot->listing, scratch, walk, pruning);
    if (snapshot->confirm) snapshot->confirm(snapshot->query, snapshot->context);
    snapshot->confirm = NULL;
}

FileSelection snapshot_select(Query *query, const Table *table, PartitionFilter filter) {
    Arena *arena = query->arena, *scratch = arena_create(arena);
    Pruning pruning = pruning_start(query, table, filter);
    pin(table->snapshot, scratch, walk_selected, &pruning);

    FolderList folders = {0};
    list_each (partition, pruning.partitions) list_push(scratch, &folders, partition->folder);
    uint32_t level_count = pruning.fields.count;
    const Vector **levels = arena_array(scratch, const Vector *, level_count);
    for (uint32_t level = 0; level < level_count; level++)
        levels[level] = level_values(&pruning, arena, folders, level);
    const uint32_t *rows = partitions_order(scratch, levels, level_count, folders.count);

    FileSelection selection = {.remaining = expr_and(arena, pruning.remaining),
                               .partition_count = folders.count,
                               .partitions_present = folders.count + pruning.pruned_count};
    for (uint32_t i = 0; i < folders.count; i++) {
        const Vector **values = arena_array(arena, const Vector *, level_count);
        for (uint32_t level = 0; level < level_count; level++)
            values[level] = vector_gather(arena, levels[level], &rows[i], 1);
        add_files(arena, &pruning.partitions.items[rows[i]], values, &selection.files);
    }
    arena_destroy(scratch);
    return selection;
}

static bool stop_at_first_row(void *context, Batch *batch) {
    return false;
}

static bool file_has_rows(const Snapshot *snapshot, Arena *scratch, ListedFile *file) {
    const Table *table = snapshot->table;
    if (table->format == FORMAT_PARQUET) return listed_file_footer(snapshot->query, file)->row_count > 0;
    RecordFile *records =
        record_open(scratch, snapshot->records, &file->handle.source, table_data_fields(table), table->schema_given);
    for (uint32_t split = 0; split < record_split_count(records); split++)
        if (!record_read_split(records, split, (RecordColumns){0}, 1, scratch, stop_at_first_row, NULL)) return true;
    return false;
}

/* Opens all the partition's files, as the scan that usually follows will want them from the same moment. */
static bool folder_has_rows(Pruning *pruning, Arena *scratch, Folder *folder) {
    FolderList leaves = {&folder, 1};
    leaves = prune_levels(pruning, scratch, leaves, pruning->extreme_level + 1, pruning->fields.count);
    listing_list_all(pruning->snapshot->listing, leaves, UINT32_MAX);
    ListedFileList files = {0};
    list_each (leaf, leaves) partition_files(pruning->snapshot, scratch, *leaf, UINT32_MAX, &files);
    list_each (file, files)
        if (file_has_rows(pruning->snapshot, scratch, *file)) return true;
    return false;
}

static void walk_extreme(void *context, Arena *scratch) {
    Pruning *pruning = context;
    pruning->extreme = NULL;
    pruning->pruned_count = 0;
    FolderList roots = listing_roots(pruning->snapshot->listing);
    FolderList folders = prune_levels(pruning, scratch, roots, 0, pruning->extreme_level + 1);
    pruning->pruned_count += folders.count;
    const Vector *values = level_values(pruning, scratch, folders, pruning->extreme_level);
    const uint32_t *rows = partitions_order(scratch, &values, 1, folders.count);
    for (uint32_t i = 0; i < folders.count && !pruning->extreme; i++) {
        const uint32_t *row = &rows[pruning->wants_greatest ? folders.count - 1 - i : i];
        if (!vector_is_null(values, *row) && folder_has_rows(pruning, scratch, folders.items[*row]))
            pruning->extreme = vector_gather(scratch, values, row, 1);
    }
}

bool snapshot_decides(Query *query, const Table *table, PartitionFilter filter) {
    return pruning_start(query, table, filter).remaining.count == 0;
}

const Expr *snapshot_extreme(Query *query, const Table *table, PartitionFilter filter, uint32_t field, bool greatest) {
    Pruning pruning = pruning_start(query, table, filter);
    ASSERT(pruning.remaining.count == 0);
    pruning.extreme_level = field - table_data_fields(table).count;
    pruning.wants_greatest = greatest;
    Arena *scratch = arena_create(query->arena);
    pin(table->snapshot, scratch, walk_extreme, &pruning);
    const Expr *value = pruning.extreme ? expr_literal(query->arena, pruning.extreme, 0)
                                        : expr_null(query->arena, table->fields.items[field].type);
    arena_destroy(scratch);
    return value;
}

typedef struct FooterRead {
    Arena *arena;
    const ByteSource *source;
    const ParquetFile *footer;
} FooterRead;

static void read_footer(void *argument) {
    FooterRead *read = argument;
    read->footer = parquet_open(read->arena, read->source);
}

const ParquetFile *listed_file_footer(Query *query, ListedFile *file) {
    const void *known = atomic_load(&file->footer);
    if (known) return known;
    FooterRead read = {arena_create(query->arena), &file->handle.source};
    Error error;
    if (!error_catch(read_footer, &read, &error)) {
        if (file_is_changing(&file->handle)) error_raise(ERROR_FILE_CHANGED, "%s", error.message);
        error_rethrow(&error);
    }
    if (atomic_compare_exchange_strong(&file->footer, &known, read.footer)) return read.footer;
    arena_destroy(read.arena);
    return known;
}

typedef struct Footers {
    Query *query;
    ListedFileList files;
} Footers;

static void fetch_footer(void *argument, uint32_t task, uint32_t worker) {
    const Footers *footers = argument;
    listed_file_footer(footers->query, footers->files.items[task]);
}

void listed_files_fetch_footers(Query *query, ListedFileList files) {
    if (files.count > 1 && files.items[0]->handle.remote)
        fs_tasks_run(query, true, files.count, fetch_footer, &(Footers){query, files});
}

void table_files_fetch_footers(const Table *table, TableFileList files) {
    Query *query = table->snapshot->query;
    ListedFileList listed = {0};
    list_each (file, files) list_push(query->arena, &listed, ((SelectedFile *)*file)->listed);
    listed_files_fetch_footers(query, listed);
}

PartitionNameList table_file_names(const TableFile *file) {
    return ((const SelectedFile *)file)->folder->names;
}

const ParquetFile *table_file_parquet(const Table *table, TableFile *file) {
    SelectedFile *selected = (SelectedFile *)file;
    const ParquetFile *footer = listed_file_footer(table->snapshot->query, selected->listed);
    if (!atomic_load(&selected->checked)) check_parquet_file(table->snapshot, selected->folder, file->source, footer);
    atomic_store(&selected->checked, true);
    return footer;
}

RecordFile *table_file_records(const Table *table, TableFile *file) {
    SelectedFile *selected = (SelectedFile *)file;
    RecordFile *known = atomic_load(&selected->records);
    if (known) return known;
    Arena *arena = arena_create(table->snapshot->query->arena);
    RecordFile *records =
        record_open(arena, table->snapshot->records, file->source, table_data_fields(table), table->schema_given);
    if (atomic_compare_exchange_strong(&selected->records, &known, records)) return records;
    arena_destroy(arena);
    return known;
}

uint64_t snapshots_fingerprint(Query *query) {
    uint64_t hash = 0;
    for (const Snapshot *snapshot = query->snapshots; snapshot; snapshot = snapshot->next) {
        hash = hash_combine(hash, hash_bytes(snapshot->table_key, strlen(snapshot->table_key)));
        TableFileList files = snapshot_select(query, snapshot->table, (PartitionFilter){0}).files;
        list_each (file, files) {
            const File *handle = &((SelectedFile *)*file)->listed->handle;
            hash = hash_combine(hash, hash_bytes(handle->source.path, strlen(handle->source.path)));
            uint64_t version = handle->remote ? handle->status.identity : (uint64_t)handle->status.changed_nanos;
            hash = hash_combine(hash, hash_u64(handle->source.size + hash_u64(version)));
        }
    }
    return hash;
}

void snapshots_close(Query *query) {
    for (const Snapshot *snapshot = query->snapshots; snapshot; snapshot = snapshot->next)
        listing_close(snapshot->listing);
}
