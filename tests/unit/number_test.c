/* Number text against the C library, and wide decimal arithmetic against identities, on seeded random values. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include "base/hash.h"
#include "types/decimal.h"
#include "types/number_text.h"

enum { TRIALS = 100000 };

static uint64_t next_random(void) {
    static uint64_t counter;
    return hash_u64(++counter * 0x9e3779b97f4a7c15);
}

/* Mostly of everyday size; some are short decimals, powers of two, or of any size. */
static double random_double(void) {
    uint64_t bits = next_random() >> 1;
    double any = 0;
    memcpy(&any, &bits, sizeof any);
    switch (next_random() % 8) {
    case 0: return isfinite(any) ? any : 1;
    case 1: return ldexp(1, (int)(bits % 400) - 200);
    case 2: return (double)(bits % 1000000) / 1000;
    default: return ldexp((double)(bits >> 10), (int)(next_random() % 220) - 110);
    }
}

static int128_t random_decimal(uint32_t most_digits) {
    uint128_t bits = (uint128_t)next_random() << 64 | next_random();
    int128_t value = (int128_t)(bits % (uint128_t)decimal_powers[1 + next_random() % most_digits]);
    return next_random() % 2 ? value : -value;
}

static bool reads_back(double value, int digits, bool single) {
    char text[VALUE_TEXT_BYTES];
    snprintf(text, sizeof text, "%.*e", digits - 1, value);
    return (single ? strtof(text, NULL) : strtod(text, NULL)) == value;
}

static void check_shortest(double value, bool single) {
    char text[VALUE_TEXT_BYTES];
    text[single ? float_write(text, (float)value) : double_write(text, value)] = 0;
    if ((single ? strtof(text, NULL) : strtod(text, NULL)) != value) fail_msg("%a is written as %s.", value, text);
    int digits = (int)decimal_digits((single ? float_shortest((float)value) : double_shortest(value)).digits);
    if (value >= (single ? 0x1p23 : 0x1p52) && value < 0x1p63) return;
    if (digits > 2 && reads_back(value, digits - 1, single)) fail_msg("%s is not the shortest for %a.", text, value);
}

static void floating_text_is_shortest(void **state) {
    for (int trial = 0; trial < TRIALS; trial++) {
        double value = random_double();
        check_shortest(value, false);
        if (isfinite((float)value)) check_shortest((float)value, true);
    }
}

static void floating_text_is_read_exactly(void **state) {
    for (int trial = 0; trial < TRIALS; trial++) {
        char text[VALUE_TEXT_BYTES];
        size_t length = (size_t)snprintf(text, sizeof text, "%.*g", 1 + (int)(next_random() % 24), random_double());
        double wide = 0;
        float narrow = 0;
        assert_true(double_parse(text, length, &wide) && float_parse(text, length, &narrow));
        if (wide != strtod(text, NULL) || narrow != strtof(text, NULL)) fail_msg("%s is misread.", text);
    }
}

static void decimal_text_reads_back(void **state) {
    for (int trial = 0; trial < TRIALS; trial++) {
        char text[VALUE_TEXT_BYTES];
        int128_t value = random_decimal(DECIMAL_MAX_PRECISION), read = 0, rounded = 0;
        uint32_t scale = next_random() % (DECIMAL_MAX_PRECISION + 1);
        Type type = {TYPE_DECIMAL, DECIMAL_MAX_PRECISION, (uint8_t)(next_random() % (DECIMAL_MAX_PRECISION + 1))};
        bool fits = decimal_rescale(value, type.scale - (int32_t)scale, type.precision, &rounded);
        assert_int_equal(decimal_parse(text, decimal_write(text, value, scale), &type, &read), fits);
        assert_true(!fits || read == rounded);
    }
}

/* (a * b + r) / b is a, or the next number away from zero once r reaches half of b. */
static void wide_division_undoes_multiplication(void **state) {
    for (int trial = 0; trial < TRIALS; trial++) {
        int128_t a = random_decimal(DECIMAL_MAX_PRECISION - 1), b = random_decimal(DECIMAL_MAX_PRECISION), quotient = 0;
        if (a == 0 || b == 0) continue;
        uint128_t size = decimal_magnitude(b),
                  rest = (trial % 2 ? size / 2 : decimal_magnitude(random_decimal(38))) % size;
        Int256 dividend =
            int256_add(int256_multiply(a, b), int256_from((a < 0) == (b < 0) ? (int128_t)rest : -(int128_t)rest));
        assert_true(decimal_divide(dividend, 0, b, DECIMAL_MAX_PRECISION, &quotient));
        assert_true(quotient == a + (2 * rest >= size ? COMPARE(a, 0) : 0));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(floating_text_is_shortest), cmocka_unit_test(floating_text_is_read_exactly),
        cmocka_unit_test(decimal_text_reads_back), cmocka_unit_test(wide_division_undoes_multiplication)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
