/* Growing arrays on an arena. All zeros is the empty list. A copy of a list shares its items, so push only to a
 * list that you started. */
#pragma once

#include "base/arena.h"

#define LIST(T)                                                                                                        \
    struct {                                                                                                           \
        T *items;                                                                                                      \
        uint32_t count, capacity;                                                                                      \
    }

void *list_grow(Arena *arena, const void *items, uint32_t count, uint32_t *capacity, size_t item_bytes);

#define list_push(arena, list, ...)                                                                                    \
    do {                                                                                                               \
        __typeof__(*(list)->items) pushed_item = __VA_ARGS__;                                                          \
        if ((list)->count >= (list)->capacity)                                                                         \
            (list)->items = list_grow(arena, (list)->items, (list)->count, &(list)->capacity, sizeof pushed_item);     \
        (list)->items[(list)->count++] = pushed_item;                                                                  \
    } while (0)

#define list_extend(arena, list, other)                                                                                \
    do {                                                                                                               \
        __auto_type extension = (other);                                                                               \
        for (uint32_t extended = 0; extended < extension.count; extended++)                                            \
            list_push(arena, list, extension.items[extended]);                                                         \
    } while (0)

/* Declares `item` as a pointer to each element in turn. `list` is evaluated many times. */
#define list_each(item, list) for (__auto_type item = (list).items; item && item < (list).items + (list).count; item++)

typedef LIST(const char *) NameList;
typedef LIST(uint32_t) IndexList;
