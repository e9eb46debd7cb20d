#include "base/excerpt.h"

#include <stdio.h>

#include "base/secrets.h"

/* Bytes of the statement that an error shows on each side of its place. */
enum { EXCERPT_BYTES = 60 };

static bool continues_character(char byte) {
    return (byte & 0xc0) == 0x80;
}

const char *excerpt_end(const char *text, const char *limit) {
    const char *end = text;
    while (end < limit && *end != '\n' && *end != '\r' &&
           (end - text < EXCERPT_BYTES || (continues_character(*end) && end - text < EXCERPT_BYTES + 4)))
        end++;
    return end;
}

static const char *find_place(Position position) {
    const SqlSource *source = position.source;
    const char *at = source->text, *end = at + source->length;
    uint32_t column = source->column;
    for (uint32_t line = source->line; line < position.line; line++, column = 0) {
        const char *line_end = memchr(at, '\n', (size_t)(end - at));
        at = line_end ? line_end + 1 : end;
    }
    for (; at < end && (column < position.column || continues_character(*at)); at++)
        column += !continues_character(*at);
    return at;
}

typedef struct Search {
    const char *text;
    Arena *arena;
    bool is_clean;
} Search;

static void search_for_secrets(void *argument) {
    Search *search = argument;
    search->arena = arena_create(NULL);
    search->is_clean = strcmp(secrets_redact(search->arena, search->text), search->text) == 0;
}

bool source_has_secret(const SqlSource *source) {
    Search search = {source->text};
    error_catch(search_for_secrets, &search, &(Error){0});
    arena_destroy(search.arena);
    return !search.is_clean;
}

void error_add_excerpt(Error *error, Position position) {
    const SqlSource *source = position.source;
    if (!source || strstr(error->message, EXCERPT_HEADING) || source_has_secret(source)) return;
    const char *place = find_place(position), *start = place, *end = excerpt_end(place, source->text + source->length);
    while (start > source->text && start[-1] != '\n' && place - start < EXCERPT_BYTES) start--;
    while (start < place && continues_character(*start)) start++;
    char marker[EXCERPT_BYTES + 1] = {0}, *next = marker;
    for (const char *byte = start; byte < place; byte++)
        if (!continues_character(*byte)) *next++ = *byte == '\t' ? '\t' : '-';
    size_t used = strlen(error->message);
    snprintf(error->message + used, sizeof error->message - used, EXCERPT_HEADING "%.*s\n%s^^^", (int)(end - start),
             start, marker);
}
