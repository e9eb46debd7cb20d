/* Sends finished local files to a store in the background, so that the threads that wrote them go on. */
#pragma once

#include "storage/file_system.h"

typedef struct Uploads Uploads;

/* What has not been sent when the arena goes is dropped. */
Uploads *uploads_create(const Query *query, Arena *arena);
/* Takes over the descriptor, and sets it to -1. Waits while many uploads are under way, and may raise the failure of an
 * earlier one. Thread-safe. */
void uploads_add(Uploads *uploads, int *descriptor, uint64_t size, const char *path);
/* Returns when all are in the store. */
void uploads_finish(Uploads *uploads);
