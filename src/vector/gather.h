/* The copying loops under vectors and builders. */
#pragma once

#include "base/base.h"

/* out[i] = values[rows[i]], for values of 1, 2, 4, 8 or 16 bytes. */
void values_gather(void *out, const void *values, uint32_t width, const uint32_t *rows, uint32_t count);
/* As values_gather, and faster if there are few values to choose from. */
void values_look_up(void *out, const void *values, uint32_t value_count, uint32_t width, const uint32_t *rows,
                    uint32_t count);
/* out[i] = *value. */
void values_fill(void *out, const void *value, uint32_t width, uint32_t count);
/* For each eight bits, the places of those that are set, a byte each. */
extern uint64_t set_bit_places[256];
/* Narrow decimals to wide ones. */
void values_widen(int128_t *out, const int64_t *values, uint32_t count);
