/* The statements that are not queries. */
#pragma once

#include "session/session.h"

void command_run(Execution *execution, const Statement *statement);

/* Makes a small table the result. `header` names its columns, separated by spaces; one whose name starts with `is` is a
 * BOOLEAN, and the others are STRING. The cells lie row by row, with NULL for NULL. */
void command_set_result(Execution *execution, const char *header, NameList cells);

/* As SHOW ... LIKE matches: * is any text, | separates choices, and letter case is ignored. NULL matches all. */
bool command_pattern_matches(Arena *arena, const char *pattern, const char *name);

/* Adds execution->syntax, whose relation is set, to the session's or the global views. */
void command_put_view(Execution *execution, const char *name, bool global, bool replace);
