#include "func/numeral.h"

#include <math.h>
#include <stdio.h>

#include "func/row_kernel.h"
#include "types/decimal.h"
#include "types/number_text.h"

static void drop_trailing_zeros(Numeral *numeral) {
    while (numeral->count > 0 && numeral->digits[numeral->count - 1] == '0') numeral->count--;
    if (numeral->count == 0) numeral->point = 0;
}

static Numeral numeral_from(bool negative, uint128_t magnitude, int32_t exponent) {
    char text[VALUE_TEXT_BYTES];
    Numeral numeral = {negative, (int64_t)decimal_write(text, (int128_t)magnitude, 0)};
    memcpy(numeral.digits, text, (size_t)numeral.count);
    numeral.point = numeral.count + exponent;
    drop_trailing_zeros(&numeral);
    return numeral;
}

Numeral numeral_of_double(double value) {
    ShortestDigits shortest = value == 0 ? (ShortestDigits){0} : double_shortest(fabs(value));
    Numeral numeral = numeral_from(signbit(value), shortest.digits, shortest.exponent);
    numeral.binary = fabs(value);
    return numeral;
}

Numeral numeral_at(const Vector *vector, uint32_t row) {
    if (type_is_floating(vector->type)) return numeral_of_double(vector_double_at(vector, row));
    int128_t value = vector_decimal_at(vector, row);
    return numeral_from(value < 0, decimal_magnitude(value),
                        vector->type->id == TYPE_DECIMAL ? -vector->type->scale : 0);
}

/* For a numeral that ends in 5: the sign of what its binary value has beyond its digits. */
static int excess_of(const Numeral *numeral) {
    if (numeral->binary == 0) return 0;
    char exact[VALUE_TEXT_BYTES];
    snprintf(exact, sizeof exact, "%.60e", numeral->binary);
    const char *last = exact + numeral->count - (numeral->count == 1), *rest = exact + numeral->count + 1;
    return *last != '5' ? -1 : rest[strspn(rest, "0")] != 'e';
}

void numeral_round(Numeral *numeral, int64_t kept, bool half_even) {
    if (kept >= numeral->count) return;
    bool goes_up = numeral_digit(numeral, kept) >= '5';
    if (half_even && kept + 1 == numeral->count && numeral_digit(numeral, kept) == '5') {
        int excess = excess_of(numeral);
        goes_up = excess ? excess > 0 : numeral_digit(numeral, kept - 1) % 2;
    }
    numeral->count = MAX(kept, 0);
    while (goes_up && numeral->count > 0 && numeral->digits[numeral->count - 1] == '9') numeral->count--;
    if (goes_up && numeral->count == 0) {
        numeral->digits[numeral->count++] = '0';
        numeral->point++;
    }
    if (goes_up) numeral->digits[numeral->count - 1]++;
    drop_trailing_zeros(numeral);
}

void numeral_write_whole(Buffer *out, const Numeral *numeral, int64_t least, int64_t group) {
    for (int64_t left = MAX(numeral->point, least); left > 0; left--) {
        buffer_putc(out, numeral_digit(numeral, numeral->point - left));
        if (group && left > 1 && (left - 1) % group == 0) buffer_putc(out, ',');
    }
}

void numeral_write_fraction(Buffer *out, const Numeral *numeral, int64_t count) {
    if (count <= 0) return;
    char *at = text_extend(out, (size_t)count + 1);
    *at++ = '.';
    for (int64_t i = 0; i < count; i++) at[i] = numeral_digit(numeral, numeral->point + i);
}
