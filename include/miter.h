/* miter: Spark SQL in your process. Results are Arrow C streams.
 *
 * A session may be used from many threads at once. Functions that can fail return 0 or an errno value, and fill *error
 * unless it is NULL. */
#ifndef MITER_H
#define MITER_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The Arrow C data and stream interfaces, which fix these names and layouts. */
#ifndef ARROW_C_DATA_INTERFACE
#define ARROW_C_DATA_INTERFACE

#define ARROW_FLAG_DICTIONARY_ORDERED 1
#define ARROW_FLAG_NULLABLE 2
#define ARROW_FLAG_MAP_KEYS_SORTED 4

struct ArrowSchema {
    const char *format;
    const char *name;
    const char *metadata;
    int64_t flags;
    int64_t n_children;
    struct ArrowSchema **children;
    struct ArrowSchema *dictionary;
    void (*release)(struct ArrowSchema *);
    void *private_data;
};

struct ArrowArray {
    int64_t length;
    int64_t null_count;
    int64_t offset;
    int64_t n_buffers;
    int64_t n_children;
    const void **buffers;
    struct ArrowArray **children;
    struct ArrowArray *dictionary;
    void (*release)(struct ArrowArray *);
    void *private_data;
};
#endif

#ifndef ARROW_C_STREAM_INTERFACE
#define ARROW_C_STREAM_INTERFACE

struct ArrowArrayStream {
    int (*get_schema)(struct ArrowArrayStream *, struct ArrowSchema *out);
    int (*get_next)(struct ArrowArrayStream *, struct ArrowArray *out);
    const char *(*get_last_error)(struct ArrowArrayStream *);
    void (*release)(struct ArrowArrayStream *);
    void *private_data;
};
#endif

#define MITER_API __attribute__((visibility("default")))

/* Settings and temporary views. */
typedef struct MiterSession MiterSession;

typedef struct MiterError {
    char error_class[96]; /* Spark's, such as DIVIDE_BY_ZERO. */
    char message[2048];
} MiterError;

MITER_API const char *miter_version(void);

/* One budget for all sessions of the process. 0 restores the default: most of the machine's memory. */
MITER_API void miter_set_memory_limit(size_t limit_bytes);

/* NULL if there is no memory. */
MITER_API MiterSession *miter_open(void);
/* No call on the session may be running. Its streams stay valid. Accepts NULL. */
MITER_API void miter_close(MiterSession *session);

/* As SET key=value. A NULL value restores the default. */
MITER_API int miter_set(MiterSession *session, const char *key, const char *value, MiterError *error);

/* Runs the statements of a script, up to the first that fails. On success *result, unless it is NULL, is the stream
 * of the last one's rows; a statement without a result gives a stream without columns. Release the stream, and each
 * schema and array taken from it, in any order. */
MITER_API int miter_sql(MiterSession *session, const char *sql, struct ArrowArrayStream *result, MiterError *error);

/* Makes the session's running miter_sql calls fail with ECANCELED. For other threads, not for signal handlers. */
MITER_API void miter_cancel(MiterSession *session);

#ifdef __cplusplus
}
#endif

#endif
