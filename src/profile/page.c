#include "profile/page.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "profile/profile.h"

/* The files of web/, each as one string. */
#define EMBED(name, files)                                                                                             \
    __asm__(".pushsection .rodata\n" #name ":\n" files ".byte 0\n.popsection");                                        \
    extern const char name[] __attribute__((visibility("hidden")))
#define WEB(file) ".incbin \"profile/web/" file "\"\n"

EMBED(page_markup, WEB("page.html"));
EMBED(page_style, WEB("page.css"));
EMBED(page_script, WEB("common.js") WEB("graph.js") WEB("charts.js") WEB("changes.js") WEB("query.js") WEB("app.js"));

/* Nothing that users wrote can end the script element, as no < is left. It occurs only inside JSON's strings. */
static void write_history(Buffer *out) {
    Buffer json = {out->arena};
    profiles_write(&json, true);
    buffer_puts(out, "<script type=\"application/json\" id=\"history\">");
    for (const char *rest = buffer_text(&json); *rest;) {
        size_t plain = strcspn(rest, "<");
        buffer_append(out, rest, plain);
        if (rest[plain]) buffer_puts(out, "\\u003c");
        rest += plain + (rest[plain] != 0);
    }
    buffer_puts(out, "</script>\n");
}

void page_write(Buffer *out, bool with_history) {
    buffer_printf(out, "%s<style>\n%s</style>\n", page_markup, page_style);
    if (with_history) write_history(out);
    buffer_printf(out, "<script>\n\"use strict\";\n%s</script>\n", page_script);
}

static _Noreturn void fail_to_write(const char *path) {
    error_raise("FAILED_WRITE_FILE", "Cannot write the profile to %s: %s.", path, strerror(errno));
}

int page_file_open(const char *path) {
    int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (file < 0) fail_to_write(path);
    profiles_keep();
    return file;
}

void page_file_finish(int file, const char *path) {
    Buffer page = {arena_create(NULL)};
    page_write(&page, true);
    bool is_empty = ftruncate(file, 0) == 0 || errno == EINVAL; /* A pipe has no length. */
    bool is_written = is_empty && dprintf(file, "%s", buffer_text(&page)) >= 0;
    arena_destroy(page.arena);
    if (!is_written || close(file) != 0) fail_to_write(path);
}
