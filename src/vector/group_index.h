/* Gives each distinct key a number, counting from 0 in the order of first appearance, and keeps a copy of the keys.
 * Keys are equal as in vector/compare.h. One thread uses an index at a time. */
#pragma once

#include "vector/vector.h"

typedef struct GroupIndex GroupIndex;

/* How keys are looked up, fastest first. The index chooses from the keys that it meets. */
typedef enum KeyMode { KEYS_ASCENDING, KEYS_DIRECT, KEYS_PACKED, KEYS_HASHED, KEY_MODE_COUNT } KeyMode;

/* Without keys there is one group, from the first row on. */
GroupIndex *group_index_create(Arena *arena, const Type *const *types, uint32_t key_count);
/* For keys that will seldom repeat, and so are not worth packing. */
GroupIndex *group_index_create_hashed(Arena *arena, const Type *const *types, uint32_t key_count);
/* Each row's group. New keys get the next numbers. */
const uint32_t *group_index_add(GroupIndex *index, Arena *scratch, const Vector *const *keys, uint32_t row_count);
uint32_t group_index_count(const GroupIndex *index);
/* One flat vector per key with a row per group, which lasts until the index is cleared. */
const Vector *const *group_index_keys(const GroupIndex *index);
/* Forgets the groups, in time proportional to their number. It remembers how best to look keys up. */
void group_index_clear(GroupIndex *index);
size_t group_index_bytes(const GroupIndex *index);
KeyMode group_index_mode(const GroupIndex *index);
/* Whether with so many groups its keys would fill much of an array. */
bool group_index_would_be_dense(const GroupIndex *index, double group_count);
