#include "observe.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/names.h"

enum { WALK_DESCRIPTORS = 16 };

static bool bit_at(const void *bits, int64_t index) {
    return ((const uint8_t *)bits)[index / 8] >> index % 8 & 1;
}

static uint64_t hash_value(const struct ArrowArray *column, char format, int64_t row) {
    if (column->null_count && !bit_at(column->buffers[0], row)) return 1;
    if (format == 'b') return 2 + bit_at(column->buffers[1], row);
    if (format == 'i' || format == 'l')
        return hash_u64((uint64_t)load_int(column->buffers[1], row, format == 'i' ? 4 : 8));
    ASSERT(format == 'u');
    const int32_t *offsets = column->buffers[1];
    return hash_bytes((const char *)column->buffers[2] + offsets[row], (size_t)(offsets[row + 1] - offsets[row]));
}

static bool read_stream(struct ArrowArrayStream *stream, uint64_t *rows) {
    struct ArrowSchema schema;
    struct ArrowArray batch;
    if (stream->get_schema(stream, &schema) != 0) return false;
    bool ok;
    while ((ok = stream->get_next(stream, &batch) == 0) && batch.release) {
        for (int64_t row = 0; row < batch.length; row++) {
            uint64_t hash = 0;
            for (int64_t i = 0; i < batch.n_children; i++)
                hash = hash_combine(hash, hash_value(batch.children[i], *schema.children[i]->format, row));
            *rows += hash;
        }
        batch.release(&batch);
    }
    schema.release(&schema);
    return ok;
}

Outcome observe_sql(MiterSession *session, const char *sql) {
    Outcome outcome = {0};
    struct ArrowArrayStream stream;
    bool has_rows = strncmp(sql, "SELECT", 6) == 0 || strncmp(sql, "WITH", 4) == 0 || strncmp(sql, "SHOW", 4) == 0 ||
                    strncmp(sql, "DESCRIBE", 8) == 0;
    if (miter_sql(session, sql, &stream, &outcome.error) != 0) return outcome;
    outcome.ok = !has_rows || read_stream(&stream, &outcome.rows);
    if (!outcome.ok)
        snprintf(outcome.error.message, sizeof outcome.error.message, "%s", stream.get_last_error(&stream));
    stream.release(&stream);
    return outcome;
}

uint64_t observe_tables(void) {
    static const char *const probes[] = {
        "SHOW DATABASES",
        "SHOW TABLES",
        "SHOW CREATE TABLE t",
        "SHOW PARTITIONS t",
        "SELECT to_json(struct(*)) FROM t",
        "SELECT to_json(struct(*)) FROM v",
        "SELECT to_json(struct(*)) FROM db.t",
        "SELECT to_json(struct(*)) FROM parquet.`out`",
    };
    MiterSession *session = miter_open();
    uint64_t hash = 0;
    for (size_t i = 0; i < ARRAY_COUNT(probes); i++) {
        Outcome outcome = observe_sql(session, probes[i]);
        bool is_damaged = strstr(outcome.error.error_class, "FAIL") != NULL; /* Other errors say that there is none. */
        hash = hash_combine(hash_combine(hash, outcome.rows), outcome.ok + 2 * is_damaged);
    }
    miter_close(session);
    return hash;
}

static struct {
    Arena *arena;
    bool exactly;
    NameList lines;
} walk;

static uint64_t hash_file(const char *path, size_t size) {
    char *bytes = arena_alloc(walk.arena, size);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ASSERT(read(file, bytes, size) == (ssize_t)size);
    close(file);
    return hash_bytes(bytes, size);
}

static int list_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    const char *line = arena_strdup(walk.arena, path), *name = path + place->base;
    if (walk.exactly && kind == FTW_F)
        line = arena_printf(walk.arena, "%s %zx", path, (size_t)hash_file(path, (size_t)status->st_size));
    else if (!walk.exactly && strncmp(name, "part-", 5) == 0)
        line = arena_printf(walk.arena, "%.*spart-*", place->base, path);
    list_push(walk.arena, &walk.lines, line);
    return 0;
}

const char *observe_files(Arena *arena, bool exactly) {
    walk.arena = arena;
    walk.exactly = exactly;
    walk.lines = (NameList){0};
    ASSERT(nftw(".", list_entry, WALK_DESCRIPTORS, FTW_PHYS) == 0);
    names_sort(walk.lines);
    Buffer text = {arena};
    list_each (line, walk.lines)
        if (line == walk.lines.items || strcmp(*line, line[-1]) != 0) buffer_printf(&text, "%s\n", *line);
    return buffer_text(&text);
}

uint32_t observe_count(const char *folder) {
    uint32_t count = 0;
    DIR *entries = opendir(folder);
    while (readdir(entries)) count++;
    closedir(entries);
    return count;
}

static int remove_below(const char *path, const struct stat *status, int kind, struct FTW *place) {
    return place->level ? remove(path) : 0;
}

void remove_files(void) {
    ASSERT(nftw(".", remove_below, WALK_DESCRIPTORS, FTW_DEPTH | FTW_PHYS) == 0);
}
