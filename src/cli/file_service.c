/* `miter fs` does file operations for the Python package, until its input closes.
 *
 * A request is strings that each end in a zero byte: the operation, the number of arguments, the arguments, the number
 * of strings that follow, and the keys and values of settings. The answer is a line with `ok` or an error's class and a
 * length, and then so many bytes. Files are described by five strings each: path, kind, size, time in milliseconds and
 * version. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/cli.h"
#include "storage/file_system.h"

typedef struct FileCall {
    Query query;
    const char *operation;
    NameList arguments;
    OptionList settings;
    Buffer answer;
} FileCall;

/* NULL at the end of the input. */
static const char *read_string(Arena *arena) {
    Buffer text = {arena};
    for (int byte; (byte = getchar()) != 0; buffer_putc(&text, (char)byte))
        if (byte == EOF) return NULL;
    return buffer_text(&text);
}

static bool read_strings(Arena *arena, NameList *strings) {
    const char *text = read_string(arena);
    for (long count = text ? strtol(text, NULL, 10) : 0; count > 0 && (text = read_string(arena)); count--)
        list_push(arena, strings, text);
    return text;
}

static void describe(FileCall *call, const char *path, const FileStatus *known) {
    FileStatus status = known ? *known : (FileStatus){0};
    if (!known && !fs_stat(&call->query, call->query.arena, path, &status)) return;
    buffer_printf(&call->answer, "%s%c%s%c%" PRIu64 "%c%" PRId64 "%c%s%c", path, 0,
                  status.is_folder ? "folder" : "file", 0, status.size, 0, status.modified_nanos / 1000000, 0,
                  status.version ? status.version : "", 0);
}

/* The arguments are the path, size, version, offset and length. */
static void read_range(FileCall *call, const char *path) {
    const char **arguments = call->arguments.items;
    File *file = arena_new(call->query.arena, File);
    file_open_version(&call->query, call->query.arena, path, strtoull(arguments[1], NULL, 10), arguments[2], file);
    size_t length = strtoull(arguments[4], NULL, 10);
    byte_source_read(&file->source, strtoull(arguments[3], NULL, 10), length, buffer_reserve(&call->answer, length));
    call->answer.length = length;
}

static bool is_call(const FileCall *call, const char *operation, uint32_t argument_count) {
    return strcmp(call->operation, operation) == 0 && call->arguments.count == argument_count;
}

static void run_call(void *argument) {
    FileCall *call = argument;
    Query *query = &call->query;
    Arena *arena = query->arena;
    Config config = config_make(arena, call->settings);
    query->settings = arena_copy(arena, &config.settings, sizeof config.settings);
    const char *path = path_normal(arena, call->arguments.count ? call->arguments.items[0] : "");
    if (is_call(call, "stat", 1)) {
        describe(call, path, NULL);
    } else if (is_call(call, "list", 1)) {
        FolderEntryList entries = fs_list(query, arena, path).entries;
        list_each (entry, entries) describe(call, path_join(arena, path, entry->name), entry->status);
    } else if (is_call(call, "glob", 1)) {
        FolderEntryList entries = fs_expand(query, arena, path);
        list_each (entry, entries) describe(call, entry->name, entry->status);
    } else if (is_call(call, "read", 5)) {
        read_range(call, path);
    } else if (is_call(call, "make_folder", 1)) {
        fs_make_folder(query, arena, path);
    } else if (is_call(call, "move", 2)) {
        fs_move_tree(query, arena, path, path_normal(arena, call->arguments.items[1]));
    } else if (is_call(call, "remove_file", 1)) {
        fs_remove_file(query, arena, path);
    } else if (is_call(call, "remove_tree", 1)) {
        fs_remove_tree(query, arena, path);
    } else {
        error_raise("UNSUPPORTED_FEATURE", "There is no file operation `%s`.", call->operation);
    }
}

int command_file_service(Arena *parent) {
    for (Arena *arena = arena_create(parent);;) {
        FileCall call = {{arena}, read_string(arena), .answer = {arena}};
        NameList pairs = {0};
        if (!call.operation || !read_strings(arena, &call.arguments) || !read_strings(arena, &pairs))
            return EXIT_SUCCESS;
        for (uint32_t i = 0; i + 1 < pairs.count; i += 2)
            list_push(arena, &call.settings, {pairs.items[i], pairs.items[i + 1]});
        Error error;
        if (error_catch(run_call, &call, &error)) {
            printf("ok %zu\n", call.answer.length);
            if (call.answer.length) fwrite(call.answer.data, 1, call.answer.length, stdout);
        } else {
            printf("%s %zu\n%s", error.class_name, strlen(error.message), error.message);
        }
        fflush(stdout);
        arena_reset(arena);
    }
}
