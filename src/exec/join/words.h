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

/* Chooses the code for a build side's flat keys, and returns their words. */
const int64_t *words_of_build(Crew crew, Arena *arena, Arena *scratch, const Vector *const *keys, uint32_t key_count,
                              WordCode *code);
/* Adds to *hopeless, which may point to NULL, the rows whose keys the code has no word for. */
const int64_t *words_of_probe(const WordCode *code, Arena *scratch, const Vector *const *keys,
                              const uint8_t **hopeless);
