/* A number as decimal digits, for the functions that lay numbers out as text. */
#pragma once

#include "base/buffer.h"
#include "vector/vector.h"

/* 0.d1d2... * 10^point. Neither the first digit nor the last is 0, so zero has none. */
typedef struct Numeral {
    bool negative;
    int64_t count, point;
    char digits[48];
    double binary; /* The magnitude of the FLOAT or DOUBLE that it came from, or 0. */
} Numeral;

/* Any numeric value but NaN and the infinities. A FLOAT or DOUBLE has the digits that a DOUBLE prints with. */
Numeral numeral_at(const Vector *vector, uint32_t row);
Numeral numeral_of_double(double value);
/* Keeps that many leading digits, which may be none or fewer. A tie rounds up, or to an even digit. */
void numeral_round(Numeral *numeral, int64_t kept, bool half_even);

/* The digit at any place, where that of the first is 0. */
static inline char numeral_digit(const Numeral *numeral, int64_t place) {
    return place >= 0 && place < numeral->count ? numeral->digits[place] : '0';
}

/* The digits before the point, at least `least` of them, with a comma between groups if `group` is not 0. */
void numeral_write_whole(Buffer *out, const Numeral *numeral, int64_t least, int64_t group);
/* A point and that many digits after it; nothing for 0. */
void numeral_write_fraction(Buffer *out, const Numeral *numeral, int64_t count);
