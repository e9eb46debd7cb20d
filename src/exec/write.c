/* Writes a table's files in parallel, by one of two ways.
 *
 * Streaming: each worker keeps a file open for each of the first few partitions that it meets, and encodes rows as
 *     they come. Rows of further partitions take the other way.
 * Ordered: rows are sorted by partition and by the write's order, and held in pages that spill. The pages are cut into
 *     stretches, at each new partition and between groups of equal keys, and each stretch is a morsel that makes one
 *     file. So the files of a partition hold disjoint ranges of the keys, as their footers show.
 * Memory and open files: a few files per worker, whatever the number of partitions. */
#include "exec/write.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "exec/breaker.h"
#include "exec/pages.h"
#include "exec/write_file.h"
#include "storage/file_system.h"
#include "vector/builder.h"
#include "vector/compare.h"

enum {
    OPEN_FILES_PER_WORKER = 16,
    BUFFER_SHARE_OF_BUDGET = 4, /* For the rows that open files hold. */
    /* In pages. A partition gets a file per worker if each has the first size, and more past the second. */
    LEAST_FILE_BYTES = 8 << 20,
    MOST_FILE_BYTES = 512 << 20,
};

typedef struct OpenFile {
    uint64_t hash;
    const Batch *partition; /* One row of the partition columns. */
    OutputFile *output;
} OpenFile;

typedef struct OpenFiles {
    OpenFile files[OPEN_FILES_PER_WORKER];
    uint32_t count;
} OpenFiles;

/* Rows of the ordered way, by their numbers over all pages. */
typedef struct Stretch {
    uint64_t first, end;
} Stretch;

struct FileWrite {
    Sink sink;
    Exec *exec;
    WriteSpec spec;
    Commit *commit;
    FileMaker *maker;
    IndexList partition_columns, group_columns;
    bool streams;
    OpenFiles *open; /* Per worker. */

    Breaker *sorter; /* NULL if the rows need no sorting. */
    RowSet *ordered;
    uint64_t *page_starts; /* One per page, then the number of rows. */
    LIST(Stretch) stretches;

    WrittenFileList adopted;
};

/* As in Spark, spaces past the length are dropped, and anything else there is an error. */
static const Vector *fit_length(Arena *scratch, const Vector *values, const char *name, uint32_t max_length) {
    values = vector_flat(scratch, values);
    String *strings = arena_copy(scratch, values->values, values->count * sizeof(String));
    for (uint32_t row = 0; row < values->count; row++) {
        if (strings[row].length <= max_length || vector_is_null(values, row)) continue;
        const char *bytes = string_bytes(&strings[row]);
        uint32_t kept = 0, length = strings[row].length;
        for (uint32_t characters = 0; kept < length; kept++)
            if ((bytes[kept] & 0xc0) != 0x80 && characters++ == max_length) break;
        for (uint32_t i = kept; i < length; i++)
            if (bytes[i] != ' ')
                error_raise("EXCEED_LIMIT_LENGTH", "A value of the column `%s` is longer than VARCHAR(%u) allows.",
                            name, max_length);
        strings[row] = string_copy(scratch, bytes, kept);
    }
    return vector_wrap(scratch, values->type, values->count, strings, values->nulls);
}

static const Batch *fit_lengths(const FileWrite *write, Arena *scratch, const Batch *batch) {
    Batch *fitted = arena_copy(scratch, batch, sizeof *batch);
    fitted->columns = arena_copy(scratch, batch->columns, batch->column_count * sizeof *batch->columns);
    for (uint32_t i = 0; i < write->spec.fields.count; i++) {
        uint32_t max_length = write->spec.max_lengths[i];
        if (max_length)
            fitted->columns[i] = fit_length(scratch, batch->columns[i], write->spec.fields.items[i].name, max_length);
    }
    return fitted;
}

static Batch *pick_columns(Arena *arena, const Batch *batch, IndexList columns) {
    Batch *picked = batch_new(arena, columns.count, batch->row_count);
    for (uint32_t i = 0; i < columns.count; i++) picked->columns[i] = batch->columns[columns.items[i]];
    return picked;
}

/* The first row that differs from the one row of `key`, or the number of rows. */
static uint32_t first_other_row(Arena *scratch, const Batch *keys, const Batch *key) {
    uint8_t *equal = arena_array(scratch, uint8_t, keys->row_count);
    memset(equal, 1, keys->row_count);
    for (uint32_t i = 0; i < keys->column_count; i++)
        vector_match(scratch, keys->columns[i], vector_constant(scratch, key->columns[i], 0, keys->row_count), equal);
    const uint8_t *other = memchr(equal, 0, keys->row_count);
    return other ? (uint32_t)(other - equal) : keys->row_count;
}

/* The place of the partition's open file; OPEN_FILES_PER_WORKER if it has none and there is no room. */
static uint32_t find_open_file(FileWrite *write, Worker *worker, const Batch *batch, uint32_t row, uint64_t hash) {
    OpenFiles *open = &write->open[worker->index];
    uint32_t place = 0;
    while (place < open->count && open->files[place].hash != hash) place++;
    if (place < open->count || place == OPEN_FILES_PER_WORKER) return place;
    const Batch *keys = pick_columns(worker->scratch, batch, write->partition_columns);
    open->files[open->count++] = (OpenFile){hash, batch_copy(worker->arena, batch_slice(worker->scratch, keys, row, 1)),
                                            output_open(write->maker, worker, batch, row)};
    return place;
}

static void push_ordered(FileWrite *write, Worker *worker, const Batch *batch) {
    sink_push(write->sorter ? &write->sorter->sink : &write->ordered->sink, worker, batch);
}

static void stream_partitions(FileWrite *write, Worker *worker, const Batch *batch) {
    Arena *scratch = worker->scratch;
    const Batch *keys = pick_columns(scratch, batch, write->partition_columns);
    const uint64_t *hashes = vector_hash(scratch, keys->columns, keys->column_count, keys->row_count);
    uint32_t *rows[OPEN_FILES_PER_WORKER + 1] = {0}, counts[OPEN_FILES_PER_WORKER + 1] = {0};
    for (uint32_t row = 0, place = 0; row < batch->row_count; row++) {
        if (row == 0 || hashes[row] != hashes[row - 1]) place = find_open_file(write, worker, batch, row, hashes[row]);
        if (!rows[place]) rows[place] = arena_array(scratch, uint32_t, batch->row_count);
        rows[place][counts[place]++] = row;
    }
    for (uint32_t place = 0; place <= OPEN_FILES_PER_WORKER; place++) {
        if (counts[place] == 0) continue;
        const Batch *part =
            counts[place] == batch->row_count ? batch : batch_select(scratch, batch, rows[place], counts[place]);
        const OpenFile *file = place < OPEN_FILES_PER_WORKER ? &write->open[worker->index].files[place] : NULL;
        /* Equal hashes do not prove equal partitions. */
        if (file && first_other_row(scratch, pick_columns(scratch, part, write->partition_columns), file->partition) ==
                        part->row_count)
            output_write(file->output, worker, part);
        else
            push_ordered(write, worker, part);
    }
}

static size_t buffer_limit(const FileWrite *write) {
    return memory_limit() / BUFFER_SHARE_OF_BUDGET / write->exec->worker_count;
}

static void limit_buffers(const FileWrite *write, Worker *worker) {
    const OpenFiles *open = &write->open[worker->index];
    size_t total = 0, largest = 0;
    OutputFile *fullest = NULL;
    for (const OpenFile *file = open->files; file < open->files + open->count; file++) {
        size_t bytes = output_buffered_bytes(file->output);
        total += bytes;
        if (bytes > largest) fullest = file->output;
        largest = MAX(largest, bytes);
    }
    if (total > buffer_limit(write)) output_flush(fullest, worker);
}

static bool write_push(Sink *sink, Worker *worker, const Batch *batch) {
    FileWrite *write = (FileWrite *)sink;
    ArenaMark mark = arena_mark(worker->scratch);
    if (write->spec.max_lengths) batch = fit_lengths(write, worker->scratch, batch);
    if (!write->streams)
        push_ordered(write, worker, batch);
    else if (write->partition_columns.count)
        stream_partitions(write, worker, batch);
    else
        output_write(write->open[worker->index].files[find_open_file(write, worker, batch, 0, 0)].output, worker,
                     batch);
    limit_buffers(write, worker);
    arena_rewind(worker->scratch, mark);
    return true;
}

FileWrite *file_write_create(Exec *exec, const WriteSpec *spec, Commit *commit) {
    Arena *arena = exec->arena;
    FileWrite *write = arena_new(arena, FileWrite);
    *write = (FileWrite){.sink = {write_push}, .exec = exec, .spec = *spec, .commit = commit};
    write->maker = file_maker_create(exec, &write->spec, commit);
    write->streams = spec->order.count == 0 && !spec->keeps_order && spec->file_count == 0;
    write->open = arena_zeros(arena, OpenFiles, exec->worker_count);

    SortKeyList order = {0};
    for (uint32_t i = spec->fields.count - spec->partition_field_count; i < spec->fields.count; i++) {
        list_push(arena, &write->partition_columns, i);
        list_push(arena, &order, {expr_column(arena, spec->input.items[i]), .nulls_first = true});
    }
    for (uint32_t i = 0; i < spec->group_key_count; i++)
        list_push(arena, &write->group_columns, (uint32_t)columns_find(spec->input, spec->order.items[i].expr->column));
    list_extend(arena, &order, spec->order);
    Metrics *metrics = spec->metrics ? spec->metrics : arena_new(arena, Metrics);
    if (order.count) write->sorter = sort_create(exec, spec->input, order, NO_LIMIT, metrics);
    write->ordered = row_set_create(exec, spec->input, metrics);
    return write;
}

Sink *file_write_sink(FileWrite *write) {
    return &write->sink;
}

const WriteSpec *file_write_spec(const FileWrite *write) {
    return &write->spec;
}

Commit *file_write_commit(const FileWrite *write) {
    return write->commit;
}

/* The ordered rows from one row on, to the end of its page or to `end`. */
static const Batch *read_rows(const FileWrite *write, Arena *arena, uint64_t first, uint64_t end) {
    uint32_t low = 0, high = write->ordered->pages.count;
    while (high - low > 1) {
        uint32_t middle = low + (high - low) / 2;
        *(write->page_starts[middle] <= first ? &low : &high) = middle;
    }
    const Batch *page = page_store_read(write->ordered->store, arena, write->ordered->pages.items[low]);
    return batch_slice(arena, page, (uint32_t)(first - write->page_starts[low]),
                       (uint32_t)(MIN(end, write->page_starts[low + 1]) - first));
}

/* The end of the run of rows, within a stretch, that agree with its first on some columns. Equal rows lie together, so
 * it gallops: a long run costs a few pages, not all. */
static uint64_t end_of_run(const FileWrite *write, Stretch within, IndexList columns) {
    if (columns.count == 0) return within.end;
    Arena *arena = arena_create(write->exec->arena);
    const Batch *key = pick_columns(arena, read_rows(write, arena, within.first, within.first + 1), columns);
    uint64_t low = within.first + 1, high = within.end;
    for (uint64_t step = 0; low < high; step = 2 * step + BATCH_MAX_ROWS) {
        ArenaMark mark = arena_mark(arena);
        uint64_t probe = low + MIN(step, (high - low) / 2);
        const Batch *rows = pick_columns(arena, read_rows(write, arena, probe, high), columns);
        uint32_t same = first_other_row(arena, rows, key);
        if (same < rows->row_count) high = probe + same;
        if (same > 0) low = probe + same;
        step = MIN(step, within.end);
        arena_rewind(arena, mark);
    }
    arena_destroy(arena);
    return high;
}

static uint64_t files_for(const FileWrite *write, uint64_t row_count) {
    if (write->spec.file_count) return write->spec.file_count;
    double bytes = (double)write->ordered->bytes * (double)row_count / (double)write->ordered->row_count;
    double share = (double)write->exec->worker_count * (double)row_count / (double)write->ordered->row_count;
    return (uint64_t)fmax(ceil(bytes / MOST_FILE_BYTES), fmin(bytes / LEAST_FILE_BYTES, ceil(share)));
}

static void cut_at_each_group(FileWrite *write, Stretch rest) {
    while (rest.first < rest.end) {
        Stretch group = {rest.first, end_of_run(write, rest, write->group_columns)};
        list_push(write->exec->arena, &write->stretches, group);
        rest.first = group.end;
    }
}

static void cut_evenly(FileWrite *write, Stretch partition) {
    uint64_t row_count = partition.end - partition.first, file_count = MAX(files_for(write, row_count), 1U);
    uint64_t first = partition.first;
    for (uint64_t file = 1; file <= file_count; file++) {
        uint64_t end = partition.first + (uint64_t)((uint128_t)row_count * file / file_count);
        if (end <= first) continue;
        if (write->group_columns.count)
            end = end_of_run(write, (Stretch){end - 1, partition.end}, write->group_columns);
        list_push(write->exec->arena, &write->stretches, {first, end});
        first = end;
    }
}

static bool write_stretch(void *argument, Worker *worker, uint32_t index) {
    FileWrite *write = argument;
    Stretch stretch = write->stretches.items[index];
    OutputFile *output = NULL;
    while (stretch.first < stretch.end) {
        query_check(write->exec->query);
        ArenaMark mark = arena_mark(worker->scratch);
        const Batch *rows = read_rows(write, worker->scratch, stretch.first, stretch.end);
        if (!output) output = output_open(write->maker, worker, rows, 0);
        output_write(output, worker, rows);
        if (output_buffered_bytes(output) > buffer_limit(write)) output_flush(output, worker);
        stretch.first += rows->row_count;
        arena_rewind(worker->scratch, mark);
    }
    output_close(output, worker);
    return true;
}

static void write_ordered(FileWrite *write) {
    if (write->sorter) write->sorter->emit(write->sorter, &write->ordered->sink);
    row_set_finish(write->ordered);
    PageList pages = write->ordered->pages;
    write->page_starts = arena_zeros(write->exec->arena, uint64_t, pages.count + 1);
    for (uint32_t i = 0; i < pages.count; i++)
        write->page_starts[i + 1] = write->page_starts[i] + pages.items[i]->row_count;
    for (Stretch rest = {0, write->ordered->row_count}; rest.first < rest.end;) {
        query_check(write->exec->query);
        Stretch partition = {rest.first, end_of_run(write, rest, write->partition_columns)};
        (write->spec.file_per_group ? cut_at_each_group : cut_evenly)(write, partition);
        rest.first = partition.end;
    }
    exec_morsels(write->exec, write->stretches.count, write_stretch, write);
    page_store_destroy(write->ordered->store);
}

/* An open file's memory is a child of its first worker's arena, which any thread may destroy. */
static bool close_open_file(void *argument, Worker *worker, uint32_t index) {
    const FileWrite *write = argument;
    const OpenFiles *open = &write->open[index / OPEN_FILES_PER_WORKER];
    uint32_t place = index % OPEN_FILES_PER_WORKER;
    if (place < open->count) output_close(open->files[place].output, worker);
    return true;
}

/* As in Spark, so that the schema can be read back. */
static bool write_empty_file(void *argument, Worker *worker, uint32_t morsel) {
    const FileWrite *write = argument;
    output_close(output_open(write->maker, worker, NULL, 0), worker);
    return true;
}

static int compare_written(const void *left, const void *right) {
    const WrittenFile *a = left, *b = right;
    return a->sequence != b->sequence ? COMPARE(a->sequence, b->sequence) : COMPARE(a->number, b->number);
}

WrittenFileList file_write_close(FileWrite *write) {
    Exec *exec = write->exec;
    exec_morsels(exec, exec->worker_count * OPEN_FILES_PER_WORKER, close_open_file, write);
    write_ordered(write);
    WrittenFileList written = file_maker_written(write->maker);
    if (written.count) qsort(written.items, written.count, sizeof *written.items, compare_written);
    return written;
}

void file_write_adopt(FileWrite *write, const StagedFile *file, const char *folder) {
    list_push(write->exec->arena, &write->adopted, {file, folder});
}

NameList file_write_finish(FileWrite *write) {
    Exec *exec = write->exec;
    WrittenFileList written = file_write_close(write);
    list_extend(exec->arena, &written, write->adopted);
    if (written.count == 0 && write->partition_columns.count == 0) {
        exec_morsels(exec, 1, write_empty_file, write);
        written = file_maker_written(write->maker);
    }
    char uuid[UUID_TEXT_BYTES];
    random_uuid(uuid);
    NameList folders = {0};
    for (uint32_t i = 0; i < written.count; i++) {
        const char *folder = written.items[i].folder;
        const char *name = arena_printf(exec->arena, "part-%05u-%s%cc000%s", i, uuid, folder ? '.' : '-',
                                        file_maker_extension(write->maker));
        commit_add(write->commit, written.items[i].file, folder ? path_join(exec->arena, folder, name) : name);
        if (folder) list_push(exec->arena, &folders, folder);
    }
    metrics_note(exec, write->spec.metrics, "Wrote %u file%s.", written.count, written.count == 1 ? "" : "s");
    return folders;
}
