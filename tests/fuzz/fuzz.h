/* Fuzz targets. Each takes one input and may raise any error but INTERNAL_ERROR; docs/testing.md has the method.
 * An input starts with a few bytes of choices, such as the options of a reader, and the rest is the content. */
#pragma once

#include <stdatomic.h>

#include "base/byte_source.h"
#include "session/session.h"

typedef struct FuzzInput {
    Arena *arena;
    const uint8_t *bytes;
    size_t length;
} FuzzInput;

void fuzz_sql(FuzzInput *input);
void fuzz_parquet(FuzzInput *input);
void fuzz_snappy(FuzzInput *input);
void fuzz_zstd(FuzzInput *input);
void fuzz_csv(FuzzInput *input);
void fuzz_json(FuzzInput *input);
void fuzz_arrow(FuzzInput *input);
void fuzz_connect(FuzzInput *input);

/* Takes a byte off the front of the input, or 0 if it is empty. */
uint8_t fuzz_choice(FuzzInput *input);
/* Takes a choice of instruction set. */
void fuzz_choose_cpu(FuzzInput *input);
/* The rest of the input, as a file. */
const ByteSource *fuzz_source(const FuzzInput *input, const char *path);
/* In UTC and with one thread. It is closed with the arena. */
Session *fuzz_session(Arena *arena);
/* Runs each statement and reads its rows, whatever became of those before it. */
void fuzz_run_script(Session *session, SqlText script);
/* Turns each value into text, which touches all of its bytes. */
void fuzz_use_vector(Arena *scratch, const Vector *vector);

_Noreturn void fuzz_fail(const char *format, ...) PRINTF_LIKE(1);
/* Fails if the error is one that only a bug in miter raises. */
void fuzz_check_error(const char *class_name, const char *message);
/* Has the flag set when the input has used up its time. NULL stops that. Returns the flag that it replaces. */
atomic_bool *fuzz_watch(atomic_bool *cancelled);

/* From now on the process can open files only under the folder, but for time zones and character sets, and can make no
 * socket and start no program. False if the kernel cannot promise that. Threads that exist already are not bound. */
bool fuzz_confine(const char *folder);

/* Mutators that know the form of an input. They append the changed input to `out`. */
typedef struct Mutation {
    const uint8_t *bytes, *donor; /* The donor is another input, from which parts may be taken. */
    size_t length, donor_length;
    uint64_t seed;
    Buffer out;
} Mutation;

void mutate_sql(Mutation *mutation);
void mutate_connect(Mutation *mutation);

static inline size_t mutation_below(Mutation *mutation, size_t limit) {
    return hash_u64(++mutation->seed) % limit;
}

/* libFuzzer's side of the contract. */
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t length, size_t room) __attribute__((weak));
