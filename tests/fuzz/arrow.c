/* An Arrow IPC stream. Whatever is read must be safe to use, and to write again. */
#include "format/arrow_ipc.h"
#include "fuzz.h"

void fuzz_arrow(FuzzInput *input) {
    Arena *arena = input->arena;
    FieldList fields = {0};
    const Batch *batch = arrow_ipc_read(arena, arena_copy(arena, input->bytes, input->length), input->length, &fields);
    for (uint32_t i = 0; i < batch->column_count; i++) fuzz_use_vector(arena, batch->columns[i]);
    if (batch->row_count > BATCH_MAX_ROWS) return;

    Buffer written = {arena};
    arrow_ipc_write(&written, arena, fields, batch);
    FieldList fields_again = {0};
    const Batch *again = arrow_ipc_read(arena, written.data, written.length, &fields_again);
    if (again->row_count != batch->row_count || fields_again.count != fields.count)
        fuzz_fail("The stream has another shape when it is written and read again.");
}
