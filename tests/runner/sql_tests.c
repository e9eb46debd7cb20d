/* Runs SQL test files, each in a new session under every mode, and the examples of the function registry.
 *
 *     sql_tests [--mode NAME] [--examples] [FILE...]
 *
 * A file is blocks between blank lines, and a line that starts with "# " is a comment. A block is one of
 *     statement / SQL                       any number of statements, which must succeed
 *     query [ordered] / SQL / ---- / rows   tabs between columns; sorted before comparing unless ordered
 *     error CLASS / SQL                     the class may leave out its subclass
 *     plan / SQL / ---- / lines             each must occur, or must not after a !; only in the default mode
 * In rows NULL is NULL, a line break or tab in a value is \n or \t, and a row without text is (empty).
 * ${TMP} in SQL is an empty folder, and ${DIR} is the folder of the test file. */
#include <ftw.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>

#include "func/func.h"
#include "session/session.h"
#include "vector/text.h"

typedef struct Mode {
    const char *name;
    Option settings[3];
} Mode;

static const Mode modes[] = {
    {"default"},
    {"broadcast", {{"miter.join.strategy", "broadcast"}}},
    {"merge", {{"miter.join.strategy", "merge"}}},
    {"shuffle_hash", {{"miter.join.strategy", "shuffle_hash"}}},
    {"nested_loop", {{"miter.join.strategy", "nested_loop"}}},
    {"one_thread", {{"miter.threads", "1"}}},
    {"tiny_batches", {{"miter.batchRows", "3"}, {"miter.threads", "1"}}},
    {"many_threads", {{"miter.threads", "7"}, {"miter.batchRows", "2"}}},
    {"serialize", {{"miter.test.serialize", "true"}}},
    {"spill", {{"miter.test.spill", "true"}, {"miter.batchRows", "5"}}},
    {"cluster", {{"miter.test.cluster", "true"}, {"spark.sql.adaptive.advisoryPartitionSizeInBytes", "1"}}},
    {"cluster_shuffle",
     {{"miter.test.cluster", "true"},
      {"spark.sql.adaptive.advisoryPartitionSizeInBytes", "1"},
      {"spark.sql.autoBroadcastJoinThreshold", "-1"}}},
    {"no_rules", {{"miter.optimizer.rules.enabled", "false"}}},
    {"no_cbo", {{"spark.sql.cbo.enabled", "false"}}},
    {"no_adaptive", {{"spark.sql.adaptive.enabled", "false"}}},
    {"no_runtime_filters", {{"miter.runtimeFilters.enabled", "false"}}},
};

typedef struct Block {
    const char *place; /* file:line */
    const char *header;
    Buffer sql;
    NameList expected;
    bool reported; /* A block that fails in many modes is shown once. */
} Block;
typedef LIST(Block) BlockList;

typedef struct Run {
    Arena *arena;
    const Mode *mode;
    Session *session;
    const char *temporary, *directory;
    Execution *execution;
    bool escape;
    NameList rows;
} Run;

static unsigned passed, failed;

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static BlockList read_blocks(Arena *arena, const char *path) {
    FILE *file = fopen(path, "r");
    if (!file) error_raise("PATH_NOT_FOUND", "Cannot open %s.", path);
    BlockList blocks = {0};
    enum { BETWEEN, IN_SQL, IN_ROWS } state = BETWEEN;
    char *line = NULL;
    size_t room = 0;
    for (unsigned number = 1; getline(&line, &room, file) >= 0; number++) {
        line[strcspn(line, "\n")] = 0;
        if (*line == '#' && (state != IN_ROWS || line[1] == ' ')) continue;
        if (!*line) {
            state = BETWEEN;
        } else if (state == BETWEEN) {
            list_push(arena, &blocks,
                      (Block){arena_printf(arena, "%s:%u", path, number), arena_strdup(arena, line), {arena}});
            state = IN_SQL;
        } else if (state == IN_ROWS) {
            list_push(arena, &blocks.items[blocks.count - 1].expected, arena_strdup(arena, line));
        } else if (strcmp(line, "----") == 0) {
            state = IN_ROWS;
        } else {
            buffer_printf(&blocks.items[blocks.count - 1].sql, "%s\n", line);
        }
    }
    free(line);
    fclose(file);
    return blocks;
}

static const char *row_text(const Run *run, const Batch *batch, uint32_t row) {
    Buffer line = {run->arena}, cell = {run->arena};
    for (uint32_t column = 0; column < batch->column_count; column++) {
        if (column) buffer_putc(&line, '\t');
        cell.length = 0;
        if (vector_is_null(batch->columns[column], row))
            buffer_puts(&cell, "NULL");
        else
            vector_write_text(&cell, batch->columns[column], row, run->execution->query.settings->time_zone);
        for (size_t i = 0; i < cell.length; i++) {
            if (run->escape && (cell.data[i] == '\n' || cell.data[i] == '\t'))
                buffer_puts(&line, cell.data[i] == '\n' ? "\\n" : "\\t");
            else
                buffer_putc(&line, cell.data[i]);
        }
    }
    return line.length || !run->escape ? buffer_text(&line) : "(empty)";
}

static void read_rows(void *argument) {
    Run *run = argument;
    run->rows = (NameList){0};
    for (uint32_t page = 0; page < run->execution->page_count; page++) {
        const Batch *batch = execution_page(run->execution, run->arena, page);
        for (uint32_t row = 0; row < batch->row_count; row++)
            list_push(run->arena, &run->rows, row_text(run, batch, row));
    }
}

/* Leaves the last statement's rows in run->rows. */
static bool run_sql(Run *run, const char *text, Error *error) {
    Buffer sql = {run->arena};
    while (*text) {
        bool temporary = starts_with(text, "${TMP}"), variable = temporary || starts_with(text, "${DIR}");
        if (variable)
            buffer_puts(&sql, temporary ? run->temporary : run->directory);
        else
            buffer_putc(&sql, *text);
        text += variable ? strlen("${TMP}") : 1;
    }
    SqlText script = sql_text(buffer_text(&sql)), statement;
    bool ok = true;
    while (ok && script_next(&script, &statement) != SCRIPT_END) {
        run->execution = execution_begin(run->session, error);
        ok =
            run->execution && execution_try_sql(run->execution, statement, error) && error_catch(read_rows, run, error);
        execution_end(run->execution);
    }
    return ok;
}

static int compare_lines(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static const char *join_lines(Arena *arena, NameList lines, bool sorted) {
    if (sorted && lines.count) qsort(lines.items, lines.count, sizeof *lines.items, compare_lines);
    Buffer text = {arena};
    list_each (line, lines) buffer_printf(&text, "%s%s", line == lines.items ? "" : "\n", *line);
    return buffer_text(&text);
}

static const char *check_plan(Arena *arena, const Block *block, const char *plan) {
    list_each (line, block->expected)
        if (**line == '!' ? strstr(plan, *line + 1) != NULL : !strstr(plan, *line))
            return arena_printf(arena, "does not hold: %s\n%s", *line, plan);
    return NULL;
}

/* NULL if the block passes, else what is wrong. */
static const char *check_block(Run *run, Block *block) {
    Arena *arena = run->arena;
    const char *header = block->header;
    bool is_plan = strcmp(header, "plan") == 0, is_example = strcmp(header, "example") == 0;
    Error error;
    run->escape = !is_plan && !is_example;
    bool ok = run_sql(run, buffer_text(&block->sql), &error);
    if (!ok && starts_with(header, "error ")) {
        const char *class_name = header + strlen("error ");
        if (starts_with(error.class_name, class_name) && strchr(".", error.class_name[strlen(class_name)])) return NULL;
    }
    if (!ok) return arena_printf(arena, "raised [%s] %s", error.class_name, error.message);
    if (strcmp(header, "statement") == 0) return NULL;
    bool sorted = strcmp(header, "query") == 0;
    const char *actual = join_lines(arena, run->rows, sorted);
    if (is_plan) return check_plan(arena, block, actual);
    if (starts_with(header, "error ")) return arena_printf(arena, "raised nothing, and gave\n%s", actual);
    if (!sorted && !is_example && strcmp(header, "query ordered") != 0) return "is no kind of block";
    const char *expected = join_lines(arena, block->expected, sorted);
    return strcmp(actual, expected) ? arena_printf(arena, "expected\n%s\nbut got\n%.4000s", expected, actual) : NULL;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    return remove(path);
}

static void run_blocks(BlockList blocks, const Mode *mode, const char *directory) {
    char temporary[] = "/tmp/miter-sql-test-XXXXXX";
    if (!mkdtemp(temporary)) error_raise("PATH_NOT_FOUND", "Cannot make %s.", temporary);
    Run run = {arena_create(NULL), mode, session_create(), temporary, directory};
    session_set(run.session, "spark.sql.session.timeZone", "UTC");
    for (size_t i = 0; i < ARRAY_COUNT(mode->settings) && mode->settings[i].key; i++)
        session_set(run.session, mode->settings[i].key, mode->settings[i].value);
    list_each (block, blocks) {
        if (mode != modes && strcmp(block->header, "plan") == 0) continue;
        const char *fault = check_block(&run, block);
        if (fault && !block->reported)
            printf("FAILED %s (%s): %s\n%s%s\n\n", block->place, mode->name, block->header, block->sql.data, fault);
        fflush(stdout);
        block->reported |= fault != NULL;
        failed += fault != NULL;
        passed += fault == NULL;
        arena_reset(run.arena);
    }
    session_close(run.session);
    arena_destroy(run.arena);
    nftw(temporary, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static BlockList example_blocks(Arena *arena) {
    BlockList blocks = {0};
    const Function *function = NULL;
    for (uint32_t index = 0; (function = func_at(index)); index++) {
        for (size_t i = 0; i < FUNCTION_MAX_EXAMPLES && function->examples[i].sql; i++) {
            Block block = {function->name, "example", {arena}};
            buffer_printf(&block.sql, "SELECT %s\n", function->examples[i].sql);
            list_push(arena, &block.expected, function->examples[i].result);
            list_push(arena, &blocks, block);
        }
    }
    return blocks;
}

static void run_arguments(void *argument) {
    Arena *arena = arena_create(NULL);
    const Mode *first = modes, *end = modes + ARRAY_COUNT(modes);
    NameList paths = {0};
    bool examples = false;
    for (char **word = argument; *word; word++) {
        if (strcmp(*word, "--mode") == 0 && word[1]) {
            for (word++; first < end && strcmp(first->name, *word) != 0;) first++;
            if (first == end) error_raise("USAGE", "There is no mode %s.", *word);
            end = first + 1;
        } else if (strcmp(*word, "--examples") == 0) {
            examples = true;
        } else {
            list_push(arena, &paths, *word);
        }
    }
    if (examples || !paths.count) run_blocks(example_blocks(arena), first, ".");
    list_each (path, paths) {
        BlockList blocks = read_blocks(arena, *path);
        for (const Mode *mode = first; mode < end; mode++)
            run_blocks(blocks, mode, dirname(arena_strdup(arena, *path)));
    }
    arena_destroy(arena);
}

int main(int argc, char **argv) {
    Error error;
    if (!error_catch(run_arguments, argv + 1, &error)) {
        printf("%s\n", error.message);
        failed++;
    }
    printf("%u passed, %u failed\n", passed, failed);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
