#include "exec/spill_file.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "base/error.h"
#include "storage/local.h"

static _Noreturn void raise_write_error(const char *directory) {
    error_raise("FAILED_TO_SPILL",
                "Cannot write temporary data to %s: %s. Make room there, set spark.local.dir to another folder, or "
                "raise the memory limit.",
                directory, strerror(errno));
}

int spill_file_open(const char *directory) {
    int file = local_nameless_file(directory);
    if (file < 0) raise_write_error(directory);
    return file;
}

void spill_file_write(int file, const char *directory, struct iovec *pieces, uint32_t count, uint64_t offset) {
    while (count > 0) {
        ssize_t written = pwritev(file, pieces, (int)MIN(count, (uint32_t)IOV_MAX), (off_t)offset);
        if (written < 0 && errno == EINTR) continue;
        if (written < 0) raise_write_error(directory);
        offset += (uint64_t)written;
        for (; count > 0 && (size_t)written >= pieces->iov_len; pieces++, count--) written -= (ssize_t)pieces->iov_len;
        if (count > 0) *pieces = (struct iovec){(char *)pieces->iov_base + written, pieces->iov_len - (size_t)written};
    }
}

void spill_file_read(int file, void *out, size_t bytes, uint64_t offset) {
    for (size_t done = 0; done < bytes;) {
        ssize_t got = pread(file, (char *)out + done, bytes - done, (off_t)(offset + done));
        if (got < 0 && errno == EINTR) continue;
        if (got <= 0)
            error_raise("FAILED_TO_SPILL", "Cannot read temporary data back: %s.",
                        got ? strerror(errno) : "the file is too short");
        done += (size_t)got;
    }
}
