/* The inside of a GroupIndex, shared by its files. */
#pragma once

#include "base/block.h"
#include "vector/builder.h"
#include "vector/group_index.h"

#define NO_GROUP UINT32_MAX

/* One key's bits in a code: its distance from `base`, and above that a NULL flag if a NULL was seen. */
typedef struct KeyField {
    GroupIndex *interner; /* If set, the key's number there stands for it. */
    bool has_range, has_nulls;
    uint64_t base;
    uint32_t bits, shift;
} KeyField;

/* The group of each entry of one dictionary, filled in as entries are met. The last place is for NULL. */
typedef struct DictionaryGroups {
    uint64_t dictionary_id;
    uint64_t row_count; /* Rows seen with this dictionary. */
    bool started;
    Block groups;
} DictionaryGroups;

struct GroupIndex {
    Arena *arena;
    const Type *const *types;
    uint32_t key_count, group_count;
    KeyMode mode;
    uint64_t row_count; /* Since it was created. */

    Arena *key_arena;
    VectorBuilder **builders;
    const Vector **keys;

    /* KEYS_DIRECT and KEYS_PACKED */
    KeyField *fields;
    bool has_layout;
    uint32_t code_bits;
    Block codes;         /* Per group, after a place for NO_GROUP. */
    Block direct;        /* A group per code. */
    size_t direct_count; /* The places in it that were ever set up. All but the groups' own hold NO_GROUP. */

    /* KEYS_PACKED holds a group in each slot, and KEYS_HASHED a group under 32 bits of its hash. */
    Block slots;
    uint32_t slot_bits;
    uint32_t last_group_count; /* Before it was last cleared: the next keys are likely to be as many. */

    DictionaryGroups dictionary;
};

/* Stores the given rows as the next groups. */
void group_keys_append(GroupIndex *index, Arena *scratch, const Vector *const *keys, const uint32_t *rows,
                       uint32_t count);
/* Writes the rows that have NO_GROUP, and returns how many they are. */
uint32_t group_list_missed(const uint32_t *ids, uint32_t count, uint32_t *missed);
/* Sets ids[i] to table[places[i]], writes the rows that got NO_GROUP, and returns how many those are. */
uint32_t group_lookup(const uint32_t *table, size_t table_count, const uint32_t *places, uint32_t count, uint32_t *ids,
                      uint32_t *missed);
/* The size of a table for this many groups, as a power of two. */
uint32_t group_slot_bits(size_t group_count);

/* KEYS_DIRECT and KEYS_PACKED. Returns false, with no group added, when the keys no longer fit a word. */
bool group_codes_add(GroupIndex *index, Arena *scratch, const Vector *const *keys, uint32_t count, uint32_t *ids);
void group_codes_clear(GroupIndex *index);
void group_codes_free(GroupIndex *index);
