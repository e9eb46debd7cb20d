/* One 64-bit word per row that stands for its keys. Integer keys whose ranges fit are packed into it exactly;
 * other keys are hashed, and rows with equal words must then still be compared. */
#pragma once

#include "exec/join/join.h"
#include "exec/key_filter.h"

typedef struct WordCode {
    bool exact;
    uint32_t key_count;
    KeyRange *ranges; /* Per key, if several are packed. */
} WordCode;

/* For a build side's flat keys. */
WordCode word_code_choose(Crew crew, Arena *arena, const Vector *const *keys, uint32_t key_count);
/* Bounds on their words. Only a single key is ever found to ascend. */
KeyRange word_range(Crew crew, Arena *scratch, const WordCode *code, const Vector *const *keys);
/* The words of all those keys, or of some rows. */
const int64_t *words_of_build(Crew crew, Arena *arena, const WordCode *code, const Vector *const *keys);
const int64_t *words_of_rows(const WordCode *code, Arena *scratch, const Vector *const *keys, uint32_t first,
                             uint32_t count);
/* Adds to *hopeless, which may point to NULL, the rows whose keys the code has no word for. */
const int64_t *words_of_probe(const WordCode *code, Arena *scratch, const Vector *const *keys,
                              const uint8_t **hopeless);
