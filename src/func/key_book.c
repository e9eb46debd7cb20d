/* A book has shards, each with its own index and lock, among which the first key's hash chooses. Codes are handed out
 * from one counter, so they are dense. The first decoding puts the keys in the order of their codes. */
#include "func/key_book.h"

#include <pthread.h>

#include "base/block.h"
#include "vector/builder.h"
#include "vector/compare.h"
#include "vector/gather.h"
#include "vector/group_index.h"

enum { BATCHES_PER_SHARD = 5, SHARDS_PER_THREAD = 4, MOST_SHARDS = 64 };

/* An error may leave what it guards half changed, so all who come later get that error too. */
typedef struct Lock {
    pthread_mutex_t mutex;
    bool failed;
    Error error;
} Lock;

typedef struct Shard {
    Lock lock;
    Arena *arena;
    GroupIndex *index;
    Block codes; /* Per group of the index. */
} Shard;

/* The codes that one thread has had. */
typedef struct Known {
    GroupIndex *index;
    Block codes; /* Per group of the index. */
} Known;

/* The functions are the book's own, which is how a call finds it. */
typedef struct BookFunction {
    Function function;
    KeyBook *book;
} BookFunction;

struct KeyBook {
    Arena *arena;
    ExprList keys;
    BookFunction coder, *decoders;
    Shard *shards;
    uint32_t shard_count;
    const Type **types;
    bool keys_repeat; /* Then a thread takes a lock only for keys that are new to it. */
    atomic_uint code_count;

    Lock lock; /* For what follows. */
    Arena *entries_arena;
    const Vector **entries; /* Per key: a row for each code. */
};

static KeyBook *book_of(const Call *call) {
    return ((const BookFunction *)call->expr->function)->book;
}

static void with_lock(Lock *lock, void (*body)(void *argument), void *argument) {
    pthread_mutex_lock(&lock->mutex);
    bool failed = lock->failed = lock->failed || !error_catch(body, argument, &lock->error);
    pthread_mutex_unlock(&lock->mutex);
    if (failed) error_rethrow(&lock->error);
}

typedef struct Coding {
    KeyBook *book;
    Shard *shard;
    Arena *scratch;
    const Batch *keys;
    uint32_t *codes;
} Coding;

static void code_in_shard(void *argument) {
    const Coding *work = argument;
    Shard *shard = work->shard;
    uint32_t before = group_index_count(shard->index), count = work->keys->row_count;
    const uint32_t *groups = group_index_add(shard->index, work->scratch, work->keys->columns, count);
    uint32_t after = group_index_count(shard->index), code = atomic_fetch_add(&work->book->code_count, after - before);
    uint32_t *codes = block_reserve(&shard->codes, after * sizeof *codes, before * sizeof *codes);
    for (uint32_t group = before; group < after; group++) codes[group] = code++;
    values_gather(work->codes, codes, sizeof *codes, groups, count);
}

static void code_by_shards(KeyBook *book, Arena *scratch, const Batch *keys, uint32_t *codes) {
    uint32_t count = keys->row_count, *rows = arena_array(scratch, uint32_t, count);
    const uint64_t *hashes = vector_hash(scratch, keys->columns, 1, count);
    uint8_t *shards = arena_alloc(scratch, count), *chosen = arena_alloc(scratch, count);
    for (size_t i = 0, shard_count = book->shard_count; i < count; i++)
        shards[i] = (hashes[i] >> 32) * shard_count >> 32;
    Coding work = {book, .scratch = scratch, .codes = arena_array(scratch, uint32_t, count)};
    /* Threads that went round in step would queue at every shard. */
    for (uint32_t turn = 0; turn < book->shard_count; turn++) {
        uint8_t shard = (uint8_t)((shards[0] + turn) % book->shard_count);
        for (size_t i = 0; i < count; i++) chosen[i] = shards[i] == shard;
        uint32_t chosen_count = rows_where(chosen, count, rows);
        if (chosen_count == 0) continue;
        ArenaMark mark = arena_mark(scratch);
        work.shard = &book->shards[shard];
        work.keys = batch_select(scratch, keys, rows, chosen_count);
        with_lock(&work.shard->lock, code_in_shard, &work);
        arena_rewind(scratch, mark);
        for (uint32_t i = 0; i < chosen_count; i++) codes[rows[i]] = work.codes[i];
    }
}

static void code_rows(KeyBook *book, Arena *scratch, const Batch *keys, uint32_t *codes) {
    if (book->shard_count > 1)
        code_by_shards(book, scratch, keys, codes);
    else
        with_lock(&book->shards->lock, code_in_shard, &(Coding){book, book->shards, scratch, keys, codes});
}

static void *prepare_known(Arena *arena, const Query *query, const Expr *call) {
    const KeyBook *book = ((const BookFunction *)call->function)->book;
    if (!book->keys_repeat) return NULL;
    Known *known = arena_new(arena, Known);
    Arena *own = arena_create(arena);
    known->index = group_index_create(own, book->types, book->keys.count);
    block_init(&known->codes, own);
    return known;
}

static void code_new_rows(KeyBook *book, Known *known, Arena *scratch, const Batch *keys, uint32_t *out) {
    uint32_t before = group_index_count(known->index);
    const uint32_t *groups = group_index_add(known->index, scratch, keys->columns, keys->row_count);
    Batch all = {group_index_count(known->index), keys->column_count, (const Vector **)group_index_keys(known->index)};
    uint32_t *codes = block_reserve(&known->codes, all.row_count * sizeof *codes, before * sizeof *codes);
    if (all.row_count > before)
        code_rows(book, scratch, batch_slice(scratch, &all, before, all.row_count - before), codes + before);
    values_look_up(out, codes, all.row_count, sizeof *codes, groups, keys->row_count);
}

static const Vector *code_kernel(const Call *call) {
    KeyBook *book = book_of(call);
    Vector *codes = vector_new(call->arena, call->expr->type, call->count);
    Batch keys = {call->count, call->arg_count, call->args};
    if (call->state)
        code_new_rows(book, call->state, call->arena, &keys, codes->values);
    else
        code_rows(book, call->arena, &keys, codes->values);
    return codes;
}

/* The strings' bytes stay in the shards. */
static Vector *entries_in_code_order(const KeyBook *book, uint32_t key) {
    Vector *entries = vector_new(book->entries_arena, book->keys.items[key]->type, book->code_count);
    for (const Shard *shard = book->shards; shard < book->shards + book->shard_count; shard++) {
        const Vector *own = group_index_keys(shard->index)[key];
        const uint32_t *codes = shard->codes.data;
        if (own->nulls && !entries->nulls) entries->nulls = arena_calloc(book->entries_arena, entries->count);
        for (size_t i = 0, width = own->width; i < own->count; i++)
            memcpy((char *)entries->values + codes[i] * width, (const char *)own->values + i * width, width);
        for (size_t i = 0; own->nulls && i < own->count; i++) entries->nulls[codes[i]] = own->nulls[i];
    }
    return entries;
}

typedef struct Decoding {
    KeyBook *book;
    uint32_t key;
    const Vector *entries;
} Decoding;

static void find_entries(void *argument) {
    Decoding *work = argument;
    KeyBook *book = work->book;
    const Vector **known = &book->entries[work->key];
    if (!*known || (*known)->count != book->code_count) {
        Vector *entries =
            book->shard_count > 1
                ? entries_in_code_order(book, work->key)
                : arena_copy(book->entries_arena, group_index_keys(book->shards->index)[work->key], sizeof(Vector));
        entries->dictionary_id = vector_next_dictionary_id();
        *known = entries;
    }
    work->entries = *known;
}

static const Vector *key_kernel(const Call *call) {
    Decoding work = {book_of(call), (uint32_t)call->expr->function->variant};
    with_lock(&work.book->lock, find_entries, &work);
    const Vector *codes = call->args[0];
    if (work.entries->count == 0) return vector_nulls(call->arena, call->expr->type, call->count);
    uint32_t *rows = arena_copy(call->arena, codes->values, call->count * sizeof *rows);
    for (size_t i = 0; codes->nulls && i < call->count; i++) rows[i] &= codes->nulls[i] - 1U;
    return vector_select(call->arena, work.entries, rows, call->count);
}

static uint32_t count_shards(const Query *query, double expected_rows) {
    int64_t threads = query->settings->thread_count;
    double most = threads > 1 ? (double)MIN(threads * SHARDS_PER_THREAD, (int64_t)MOST_SHARDS) : 1;
    return (uint32_t)MIN(1 + expected_rows / query->settings->batch_rows / BATCHES_PER_SHARD, most);
}

bool key_book_is_sharded(const Query *query, double expected_rows) {
    return count_shards(query, expected_rows) > 1;
}

KeyBook *key_book_create(Query *query, ExprList keys, double expected_codes, bool keys_repeat) {
    Arena *arena = query->arena;
    KeyBook *book = arena_new(arena, KeyBook);
    *book = (KeyBook){arena,
                      keys,
                      {{"key_code", .flags = FUNC_USER | FUNC_NEVER_RAISES | FUNC_NEVER_NULL | FUNC_ANY_FORM,
                        .prepare = prepare_known, .kernel = code_kernel},
                       book},
                      arena_array(arena, BookFunction, keys.count),
                      .shard_count = count_shards(query, expected_codes),
                      .keys_repeat = keys_repeat,
                      .lock = {PTHREAD_MUTEX_INITIALIZER},
                      .entries_arena = arena_create(arena),
                      .entries = arena_zeros(arena, const Vector *, keys.count)};
    const Type **types = book->types = arena_array(arena, const Type *, keys.count);
    for (uint32_t key = 0; key < keys.count; key++) {
        types[key] = keys.items[key]->type;
        book->decoders[key] =
            (BookFunction){{"decode_key", .flags = FUNC_USER | FUNC_NEVER_RAISES | FUNC_NULL_PROPAGATES | FUNC_NULLABLE,
                            .variant = (int)key, .kernel = key_kernel},
                           book};
    }
    book->shards = arena_array(arena, Shard, book->shard_count);
    for (Shard *shard = book->shards; shard < book->shards + book->shard_count; shard++) {
        *shard = (Shard){{PTHREAD_MUTEX_INITIALIZER}, arena_create(arena)};
        shard->index = group_index_create_hashed(shard->arena, types, keys.count);
        block_init(&shard->codes, shard->arena);
    }
    return book;
}

const Expr *key_book_code(const KeyBook *book) {
    Expr *call = expr_new(book->arena, EXPR_CALL, type_of(TYPE_INT), false, book->keys);
    call->function = &book->coder.function;
    return call;
}

const Expr *key_book_key(const KeyBook *book, uint32_t key, const Expr *code) {
    const Expr *coded = book->keys.items[key];
    Expr *call =
        expr_new(book->arena, EXPR_CALL, coded->type, coded->nullable || code->nullable, EXPRS(book->arena, code));
    call->function = &book->decoders[key].function;
    return call;
}

bool expr_is_key_code(const Expr *expr) {
    return expr->function && expr->function->kernel == code_kernel;
}

int expr_decoded_key(const Expr *expr) {
    return expr->function && expr->function->kernel == key_kernel ? expr->function->variant : -1;
}
