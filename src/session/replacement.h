/* CREATE OR REPLACE TABLE changes a folder and the catalog, which cannot commit together. So the new definition is
 * committed with the files, in a note in their folder, and overrules the catalog's entry until that has been changed.
 * docs/formats.md gives the note's format. */
#pragma once

#include "session/traces.h"
#include "session/write.h"

/* Adds the note to a locked commit. `old` is the catalog's entry until now. */
void replacement_add(const StagedWrite *write, Traces *traces, const StoreEntry *old, const char *definition);
/* Once the catalog has the new entry. Never raises. */
void replacement_forget(const Query *query, const char *folder);
/* The definition that overrules a table's entry, or NULL. */
const char *replacement_find(Query *query, const char *folder, const StoreEntry *entry);
