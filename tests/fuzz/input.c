/* The parts from which targets are made. */
#include "base/cpu.h"
#include "fuzz.h"
#include "vector/text.h"

enum { MOST_USED_ROWS = 2 * BATCH_MAX_ROWS };

typedef struct MemorySource {
    ByteSource source;
    const uint8_t *bytes;
} MemorySource;

uint8_t fuzz_choice(FuzzInput *input) {
    if (input->length == 0) return 0;
    input->length--;
    return *input->bytes++;
}

void fuzz_choose_cpu(FuzzInput *input) {
    int steps_down = fuzz_choice(input) % 3;
    cpu_level = (CpuLevel)MAX((int)cpu_level - steps_down, (int)CPU_PORTABLE);
}

static void read_memory(const ByteSource *source, uint64_t offset, size_t length, void *out) {
    if (offset > source->size || length > source->size - offset)
        error_raise("FAILED_READ_FILE.NO_HINT", "The file %s points past its own end.", source->path);
    if (length) memcpy(out, ((const MemorySource *)source)->bytes + offset, length);
}

const ByteSource *fuzz_source(const FuzzInput *input, const char *path) {
    MemorySource *memory = arena_new(input->arena, MemorySource);
    *memory = (MemorySource){{.path = path, .size = input->length, .read = read_memory}, input->bytes};
    return &memory->source;
}

static void close_session(void *slot) {
    session_close(*(Session **)slot);
}

Session *fuzz_session(Arena *arena) {
    Session **slot = arena_new(arena, Session *);
    arena_on_release(arena, close_session, slot);
    *slot = session_create();
    session_set(*slot, "miter.threads", "1");
    return *slot;
}

void fuzz_use_vector(Arena *scratch, const Vector *vector) {
    ArenaMark mark = arena_mark(scratch);
    const Vector *flat = vector_flat(scratch, vector);
    const TimeZone *zone = time_zone_find("UTC", strlen("UTC"));
    Buffer text = {scratch};
    for (uint32_t row = 0; row < MIN(flat->count, (uint32_t)MOST_USED_ROWS); row++, text.length = 0)
        if (!vector_is_null(flat, row)) vector_write_text(&text, flat, row, zone);
    arena_rewind(scratch, mark);
}

static void use_rows(void *argument) {
    const Execution *execution = argument;
    Arena *scratch = arena_create(execution->arena);
    for (uint32_t page = 0; page < execution->page_count; page++, arena_reset(scratch)) {
        const Batch *batch = execution_page(execution, scratch, page);
        for (uint32_t i = 0; i < batch->column_count; i++) fuzz_use_vector(scratch, batch->columns[i]);
    }
}

void fuzz_run_script(Session *session, SqlText script) {
    for (SqlText statement; script_next(&script, &statement) != SCRIPT_END;) {
        Error error;
        Execution *execution = execution_begin(session, &error);
        if (!execution) error_rethrow(&error);
        fuzz_watch(&execution->query.cancelled);
        if (!execution_try_sql(execution, statement, &error) || !error_catch(use_rows, execution, &error))
            fuzz_check_error(error.class_name, error.message);
        fuzz_watch(NULL);
        execution_end(execution);
    }
}
