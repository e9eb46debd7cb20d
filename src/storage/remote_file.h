/* Files on a store. A request costs tens of milliseconds whatever its size, so bytes are fetched in chunks, in the
 * background, and reads are served from those. */
#pragma once

#include "storage/file_system.h"

/* The most that one request fetches. Smaller ones arrive sooner, and more of them run at once. */
enum { CHUNK_BYTES = 8 << 20 };

/* Starts to fetch the ranges of a File's source, in any order, joining near ones. They are kept until the arena goes.
 * Errors surface when the bytes are read. Does nothing for a local file. */
void file_prefetch(Arena *arena, const ByteSource *source, ByteRangeList ranges);

/* Whether a read has had to wait for its bytes since this was last asked. */
bool file_kept_waiting(const ByteSource *source);

/* As file_open, file_close and file_is_changing. */
void remote_file_open(const Query *query, Arena *arena, const char *path, FileStatus status, File *file);
void remote_file_close(File *file);
bool remote_file_is_changing(const File *file);
