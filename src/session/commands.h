/* The statements that are not queries. */
#pragma once

#include "session/session.h"

void command_run(Execution *execution, const Statement *statement);

/* Makes a small table the result. `header` names its columns, separated by spaces; one whose name starts with `is` is a
 * BOOLEAN, and the others are STRING. The cells lie row by row, with NULL for NULL. */
void command_set_result(Execution *execution, const char *header, NameList cells);

/* Adds one row to the cells. */
#define PUSH_ROW(arena, cells, ...)                                                                                    \
    command_push_cells(arena, cells, (const char *[]){__VA_ARGS__}, ARRAY_COUNT(((const char *[]){__VA_ARGS__})))
void command_push_cells(Arena *arena, NameList *cells, const char *const *row, size_t count);

/* As SHOW ... LIKE matches: * is any text, | separates choices, and letter case is ignored. NULL matches all. */
bool command_pattern_matches(Arena *arena, const char *pattern, const char *name);

/* Adds execution->syntax, whose relation is set, to the session's or the global views. */
void command_put_view(Execution *execution, const char *name, bool global, bool replace);
