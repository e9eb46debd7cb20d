/* What all targets share: the limits of time and memory, the check for leaks, and an empty folder for each input.
 *
 *     fuzz --target=NAME --scratch=FOLDER [libFuzzer's arguments]
 *
 * Inputs, and the places where libFuzzer writes, must lie under the scratch folder. */
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/cpu.h"
#include "base/memory.h"
#include "fuzz.h"

enum {
    BUDGET_BYTES = 32 << 20,
    MOST_BYTES = 96 << 20,
    TICK_MICROS = 200 * 1000, /* Of processor time. The first tick cancels the query. */
    MOST_TICKS = 150,
    LEAK_RUNS = 4, /* Caches grow on an input's first runs; a leak grows on all. */
    SKIPPED_STATUS = 77,
};

typedef struct Target {
    const char *name;
    void (*run)(FuzzInput *input);
    void (*mutate)(Mutation *mutation);
} Target;

static const Target targets[] = {
    {"sql", fuzz_sql, mutate_sql},
    {"parquet", fuzz_parquet},
    {"snappy", fuzz_snappy},
    {"zstd", fuzz_zstd},
    {"csv", fuzz_csv},
    {"json", fuzz_json},
    {"arrow", fuzz_arrow},
    {"connect", fuzz_connect, mutate_connect},
};

static const Target *target;
static CpuLevel best_cpu_level;
static _Atomic(atomic_bool *) watched;
static atomic_int ticks;

size_t __sanitizer_get_current_allocated_bytes(void) __attribute__((weak));
void *__real_memory_acquire(size_t bytes);

void *__wrap_memory_acquire(size_t bytes) {
    if (bytes > MOST_BYTES || memory_used() + bytes > MOST_BYTES)
        error_raise("UNABLE_TO_ACQUIRE_MEMORY", "Unable to acquire %zu bytes of memory.", bytes);
    return __real_memory_acquire(bytes);
}

/* Nothing here has to outlast a power cut, and waiting for the disk would take most of the time. */
__attribute__((visibility("default"))) int fsync(int descriptor) {
    return 0;
}

__attribute__((visibility("default"))) int fdatasync(int descriptor) {
    return 0;
}

void fuzz_fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    abort();
}

void fuzz_check_error(const char *class_name, const char *message) {
    if (strstr(class_name, "INTERNAL_ERROR") == class_name || !*message) fuzz_fail("[%s] %s", class_name, message);
}

static void on_tick(int signal_number) {
    atomic_bool *cancelled = watched;
    if (cancelled) *cancelled = true;
    if (++ticks < MOST_TICKS) return;
    static const char message[] = "The input goes on long after it was cancelled.\n";
    if (write(STDERR_FILENO, message, sizeof message - 1)) abort();
}

atomic_bool *fuzz_watch(atomic_bool *cancelled) {
    if (cancelled && ticks) *cancelled = true;
    return atomic_exchange(&watched, cancelled);
}

static void set_timer(long micros) {
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){{0, micros}, {0, micros}}, NULL);
    ticks = 0;
}

static int remove_below(const char *path, const struct stat *status, int kind, struct FTW *place) {
    return place->level ? remove(path) : 0;
}

static void run_target(void *argument) {
    FuzzInput *input = argument;
    input->arena = arena_create(NULL);
    target->run(input);
}

static void run_once(const uint8_t *bytes, size_t length) {
    FuzzInput input = {NULL, bytes, length};
    Error error;
    cpu_level = best_cpu_level;
    set_timer(TICK_MICROS);
    if (!error_catch(run_target, &input, &error)) fuzz_check_error(error.class_name, error.message);
    fuzz_watch(NULL);
    arena_destroy(input.arena);
    set_timer(0);
    views_clear(session_views(NULL, true));
    nftw(".", remove_below, 16, FTW_DEPTH | FTW_PHYS);
}

static size_t allocated_bytes(void) {
    return __sanitizer_get_current_allocated_bytes ? __sanitizer_get_current_allocated_bytes() : memory_used();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    for (int run = 0; run < LEAK_RUNS; run++) {
        size_t before = allocated_bytes();
        run_once(bytes, length);
        if (allocated_bytes() <= before) return 0;
    }
    fuzz_fail("The input leaks memory.");
}

/* Returns 0 if the result has no room. */
static size_t mutate(Mutation mutation, uint8_t *out, size_t room) {
    mutation.out = (Buffer){arena_create(NULL)};
    target->mutate(&mutation);
    size_t length = mutation.out.length <= room ? mutation.out.length : 0;
    if (length) memcpy(out, mutation.out.data, length);
    arena_destroy(mutation.out.arena);
    return length;
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t length, size_t room, unsigned seed) {
    size_t changed =
        target->mutate && seed % 4 ? mutate((Mutation){bytes, bytes, length, length, seed}, bytes, room) : 0;
    return changed ? changed : LLVMFuzzerMutate(bytes, length, room);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *bytes, size_t length, const uint8_t *donor, size_t donor_length,
                                 uint8_t *out, size_t room, unsigned seed) {
    if (target->mutate) return mutate((Mutation){bytes, donor, length, donor_length, seed}, out, room);
    size_t head = MIN(seed % (length + 1), room), tail = MIN(hash_u64(seed) % (donor_length + 1), room - head);
    memcpy(mempcpy(out, bytes, head), donor + donor_length - tail, tail);
    return head + tail;
}

static const char *find_argument(char **words, const char *prefix) {
    for (; *words; words++)
        if (strncmp(*words, prefix, strlen(prefix)) == 0) return *words + strlen(prefix);
    fuzz_fail("The argument %s is missing.", prefix);
}

/* Loads the XML library, and finds the size of the stack, while the system's files can still be read. */
static void load_early(void) {
    Arena *arena = arena_create(NULL);
    fuzz_run_script(fuzz_session(arena), sql_text("SELECT xpath('<a/>', 'a')"));
    arena_destroy(arena);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    const char *name = find_argument(*argv, "--target="), *scratch = find_argument(*argv, "--scratch=");
    for (size_t i = 0; i < ARRAY_COUNT(targets); i++)
        if (strcmp(targets[i].name, name) == 0) target = &targets[i];
    if (!target) fuzz_fail("There is no target %s.", name);
    best_cpu_level = cpu_level;
    memory_set_limit(BUDGET_BYTES);
    load_early();
    sigaction(SIGVTALRM, &(struct sigaction){.sa_handler = on_tick, .sa_flags = SA_RESTART}, NULL);
    setenv("TZ", "UTC", true);
    setenv("TMPDIR", ".", true);
    if (chdir(scratch) != 0 || (mkdir("work", 0777) != 0 && access("work", W_OK) != 0) || chdir("work") != 0)
        fuzz_fail("The folder %s cannot be used.", scratch);
    if (fuzz_confine("..")) return 0;
    puts("SKIPPED: the kernel has no Landlock or seccomp, which confine the fuzz targets.");
    exit(SKIPPED_STATUS);
}
