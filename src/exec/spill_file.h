/* A private file without a name, so it is gone however the process ends. */
#pragma once

#include <sys/uio.h>

#include "base/base.h"

int spill_file_open(const char *directory);
/* Writes all the pieces at an offset, and may change them on the way. `directory` is for the error message. */
void spill_file_write(int file, const char *directory, struct iovec *pieces, uint32_t count, uint64_t offset);
void spill_file_read(int file, void *out, size_t bytes, uint64_t offset);
