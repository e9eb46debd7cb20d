/* What a catalog statement leaves in folders before it takes effect. All of it goes again if the statement fails. */
#pragma once

#include "storage/file_system.h"

/* The disk failed in the middle of a statement, and went on failing. The message says what is left. */
#define ERROR_HALF_DONE "STATEMENT_HALF_DONE"

typedef struct Traces Traces;

/* Unless they are kept, they are removed with the arena: before the locks are released that it holds already. */
Traces *traces_create(const Query *query, Arena *arena);
/* These two pass over what exists. */
void traces_make_folders(Traces *traces, NameList paths);
/* An empty file, made durably. */
void traces_make_mark(Traces *traces, const char *path);
/* Never raises. */
void traces_keep(Traces *traces);
