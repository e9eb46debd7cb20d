/* A head, each page after a head of its own, and the slack that kernels may read. All sizes are multiples of 8. */
#include "adaptive/cluster/part.h"

#include "exec/spill_file.h"

typedef struct PartHead {
    uint64_t size, stamp, page_count;
} PartHead;

typedef struct PageHead {
    uint64_t bytes, unpacked_bytes, row_count;
} PageHead;

Part part_measure(PageList pages) {
    Part part = {.bytes.size = sizeof(PartHead) + ARENA_READ_SLACK};
    list_each (page, pages) {
        part.row_count += (*page)->row_count;
        part.unpacked_bytes += (*page)->unpacked_bytes;
        part.bytes.size += sizeof(PageHead) + (*page)->bytes;
    }
    return part;
}

Bytes part_pack(Arena *arena, PageList pages, uint64_t stamp) {
    PartHead head = {part_measure(pages).bytes.size, stamp, pages.count};
    char *data = arena_alloc(arena, head.size), *next = mempcpy(data, &head, sizeof head);
    list_each (item, pages) {
        const Page *page = *item;
        next = mempcpy(next, &(PageHead){page->bytes, page->unpacked_bytes, page->row_count}, sizeof(PageHead));
        if (page->data)
            memcpy(next, page->data, page->bytes);
        else
            spill_file_read(page->file, next, page->bytes, page->file_offset);
        next += page->bytes;
    }
    memset(next, 0, ARENA_READ_SLACK);
    return (Bytes){data, head.size};
}

void part_add_pages(RowSet *rows, const void *data, uint64_t stamp) {
    Arena *arena = rows->exec->arena;
    PartHead head;
    memcpy(&head, data, sizeof head);
    if (stamp && head.stamp != stamp)
        error_raise(ERROR_STAGE_CHANGED, "Rows were lost with a node, and cannot be made again exactly as they were.");
    if ((uintptr_t)data % sizeof(uint64_t)) data = arena_copy(arena, data, head.size);
    char *next = (char *)data + sizeof head;
    Page *pages = arena_array(arena, Page, head.page_count);
    for (Page *page = pages; page < pages + head.page_count; page++) {
        const PageHead *own = (const PageHead *)next;
        *page = (Page){next + sizeof *own, .bytes = own->bytes, .unpacked_bytes = own->unpacked_bytes,
                       .row_count = (uint32_t)own->row_count};
        list_push(arena, &rows->pages, page);
        rows->row_count += own->row_count;
        rows->bytes += own->unpacked_bytes;
        next += sizeof *own + own->bytes;
    }
}
