/* docs/functions.md is the registry as Markdown. With --write this program makes it; without, it checks it. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "base/buffer.h"
#include "func/family.h"

#define PAGE "docs/functions.md"

/* As code in a table's cell. */
static void write_code(Buffer *out, const char *name, const char *text, size_t length) {
    const char *fence = memchr(text, '`', length) ? "`` " : "`";
    buffer_puts(out, fence);
    for (const char *next = name; *next; next++) buffer_printf(out, *next == '|' ? "\\%c" : "%c", *next);
    for (size_t i = 0; i < length; i++) {
        if (text[i] == '|' || text[i] == '\n') buffer_putc(out, '\\');
        buffer_putc(out, text[i] == '\n' ? 'n' : text[i]);
    }
    buffer_puts(out, fence[1] ? " ``" : "`");
}

static void write_function(Buffer *out, const Function *function) {
    buffer_puts(out, "| ");
    for (const char *overload = function->signature; overload;) {
        const char *next = strstr(overload, " | ");
        write_code(out, function->name, overload, next ? (size_t)(next - overload) : strlen(overload));
        overload = next ? next + strlen(" | ") : NULL;
        buffer_puts(out, overload ? "<br>" : " | ");
    }
    for (const char *next = function->doc; *next; next++) {
        if (strchr("|<*\\", *next)) buffer_putc(out, '\\');
        buffer_putc(out, *next);
    }
    for (const char *alias = function->aliases; alias && *alias; alias += strspn(alias, " ")) {
        buffer_puts(out, alias == function->aliases ? " Also " : ", ");
        write_code(out, "", alias, strcspn(alias, " "));
        alias += strcspn(alias, " ");
    }
    buffer_puts(out, function->aliases ? ". | " : " | ");
    for (size_t i = 0; i < FUNCTION_MAX_EXAMPLES && function->examples[i].sql; i++) {
        const char *sql = function->examples[i].sql, *result = function->examples[i].result;
        buffer_puts(out, i ? "<br>" : "");
        write_code(out, "", sql, strlen(sql));
        buffer_puts(out, *result ? " gives " : " gives the empty string");
        if (*result) write_code(out, "", result, strlen(result));
    }
    buffer_puts(out, " |\n");
}

/* The first family with this one's title. */
static uint32_t section_of(uint32_t index) {
    uint32_t first = 0;
    while (strcmp(func_family_at(first)->title, func_family_at(index)->title) != 0) first++;
    return first;
}

static const char *page_text(Arena *arena) {
    Buffer out = {arena};
    buffer_puts(&out,
                "# Functions\n\n"
                "Made from the function registry by `make docs`. Each example follows `SELECT`, and runs as a test.\n\n"
                "In a signature `?` marks an argument that may be left out, `=` its default and `...` one that "
                "repeats.\nArguments of type `T` are cast to one common type, and `$1` is the type of the first "
                "argument.\n[Types and expressions](expressions.md) gives the rules for casts and overflow.\n");
    for (uint32_t section = 0; func_family_at(section); section++) {
        if (section_of(section) != section) continue;
        buffer_printf(&out, "\n## %s\n\n| Function | Meaning | Examples |\n|---|---|---|\n",
                      func_family_at(section)->title);
        for (uint32_t index = section; func_family_at(index); index++) {
            const FunctionFamily *family = func_family_at(index);
            for (uint32_t i = 0; section_of(index) == section && i < family->count; i++)
                if (!(family->functions[i].flags & FUNC_INTERNAL)) write_function(&out, &family->functions[i]);
        }
    }
    return buffer_text(&out);
}

static void every_name_finds_its_own_entry(void **state) {
    for (uint32_t i = 0; func_at(i); i++)
        if (func_find(func_at(i)->name) != func_at(i)) fail_msg("Two functions are named %s.", func_at(i)->name);
}

static void public_functions_are_documented(void **state) {
    for (uint32_t i = 0; func_at(i); i++) {
        const Function *function = func_at(i);
        if (!(function->flags & FUNC_INTERNAL) && !(function->signature && function->doc))
            fail_msg("%s needs a signature and a description.", function->name);
    }
}

static void page_is_current(void **state) {
    Arena *arena = arena_create(NULL);
    const char *expected = page_text(arena);
    size_t room = strlen(expected) + 1;
    char *stored = arena_calloc(arena, room + 1);
    FILE *file = fopen(PAGE, "r");
    assert_non_null(file);
    bool current = fread(stored, 1, room, file) == room - 1 && strcmp(stored, expected) == 0;
    fclose(file);
    arena_destroy(arena);
    if (!current) fail_msg("%s is out of date. Run `make docs`.", PAGE);
}

static int write_page(void) {
    Arena *arena = arena_create(NULL);
    FILE *file = fopen(PAGE, "w");
    bool written = file && fputs(page_text(arena), file) >= 0;
    if (file && fclose(file) != 0) written = false;
    if (!written) perror(PAGE);
    arena_destroy(arena);
    return !written;
}

int main(int argc, char **argv) {
    if (argc > 1 && strcmp(argv[1], "--write") == 0) return write_page();
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_name_finds_its_own_entry),
                                       cmocka_unit_test(public_functions_are_documented),
                                       cmocka_unit_test(page_is_current)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
