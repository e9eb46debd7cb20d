/* LIMIT and OFFSET keep the first rows in source order, whichever threads bring them. A morsel is told to stop once it
 * and the morsels before it have enough. */
#include <pthread.h>

#include "exec/breaker.h"
#include "exec/pages.h"

typedef struct Tally {
    uint64_t sequence, row_count;
    struct Tally *older;
} Tally;

typedef struct Limit {
    Breaker breaker;
    RowSet *rows;
    uint64_t first, end;
    pthread_mutex_t lock;
    uint64_t row_count;
    Tally *tallies;  /* One per morsel. */
    Tally **current; /* Per worker. */
    /* While emitting. */
    Sink *next;
    IndexList starts;
    uint64_t *first_rows; /* Per page. */
} Limit;

static bool limit_push(Sink *sink, Worker *worker, const Batch *batch) {
    Limit *limit = (Limit *)sink;
    sink_push(&limit->rows->sink, worker, batch);
    Tally **tally = &limit->current[worker->index];
    bool is_new = !*tally || (*tally)->sequence != worker->sequence;
    if (is_new) *tally = arena_new(worker->arena, Tally);
    pthread_mutex_lock(&limit->lock);
    if (is_new) {
        **tally = (Tally){worker->sequence, 0, limit->tallies};
        limit->tallies = *tally;
    }
    (*tally)->row_count += batch->row_count;
    limit->row_count += batch->row_count;
    uint64_t so_far = 0;
    for (const Tally *other = limit->tallies; other && limit->row_count >= limit->end; other = other->older)
        if (other->sequence <= worker->sequence) so_far += other->row_count;
    pthread_mutex_unlock(&limit->lock);
    return so_far < limit->end;
}

static bool emit_morsel(void *argument, Worker *worker, uint32_t morsel) {
    const Limit *limit = argument;
    for (uint32_t i = limit->starts.items[morsel]; i < limit->starts.items[morsel + 1]; i++) {
        const Page *page = limit->rows->pages.items[i];
        uint64_t start = limit->first_rows[i];
        uint64_t first = MAX(start, limit->first), end = MIN(start + page->row_count, limit->end);
        if (first >= end) continue;
        ArenaMark mark = arena_mark(worker->scratch);
        Batch *batch = batch_slice(worker->scratch, page_store_read(limit->rows->store, worker->scratch, page),
                                   (uint32_t)(first - start), (uint32_t)(end - first));
        batch->position = first - limit->first;
        bool wanted = sink_push(limit->next, worker, batch);
        arena_rewind(worker->scratch, mark);
        if (!wanted) return false;
    }
    return true;
}

static void limit_emit(Breaker *breaker, Sink *next) {
    Limit *limit = (Limit *)breaker;
    Exec *exec = limit->rows->exec;
    row_set_finish(limit->rows);
    PageList pages = limit->rows->pages;
    limit->next = next;
    limit->starts = pages_cut(exec->arena, pages, SPAN_ROWS);
    limit->first_rows = arena_zeros(exec->arena, uint64_t, pages.count + 1);
    for (uint32_t i = 0; i < pages.count; i++)
        limit->first_rows[i + 1] = limit->first_rows[i] + pages.items[i]->row_count;
    exec_morsels(exec, limit->starts.count - 1, emit_morsel, limit);
    page_store_destroy(limit->rows->store);
}

Breaker *limit_create(Exec *exec, const Plan *plan, Metrics *metrics) {
    Limit *limit = arena_new(exec->arena, Limit);
    *limit = (Limit){{{limit_push}, limit_emit},
                     row_set_create(exec, plan->output, metrics),
                     (uint64_t)plan->offset,
                     plan->limit == NO_LIMIT ? UINT64_MAX : (uint64_t)plan->offset + (uint64_t)plan->limit,
                     PTHREAD_MUTEX_INITIALIZER,
                     .current = arena_zeros(exec->arena, Tally *, exec->worker_count)};
    return &limit->breaker;
}
