/* What storage/ asks of a folder's lock besides fs_lock. */
#pragma once

#include "storage/file_system.h"

/* Whether a live writer holds, or wants, the lock of a folder on a store. Needs no write access. */
bool lock_is_claimed(const Query *query, Arena *arena, const char *folder);
