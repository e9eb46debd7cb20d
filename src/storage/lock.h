/* What storage/ asks of a folder's lock besides fs_lock. */
#pragma once

#include "storage/file_system.h"

/* On a store, the folder inside a locked one that holds the claims. */
#define CLAIMS_NAME ".miter-locks"

/* Whether a live writer holds, or wants, the lock of a folder on a store. Needs no write access. */
bool lock_is_claimed(const Query *query, Arena *arena, const char *folder);
