/* Numbers and booleans to and from text, by the rules of Spark's CAST. Parsers trim white space as CAST does and
 * return false for text that is not a value. Writers return the length, and add no zero byte. */
#pragma once

#include "types/type.h"

/* Enough for any number, date, timestamp or interval. */
enum { VALUE_TEXT_BYTES = 128 };

bool boolean_parse(const char *text, size_t length, bool *value);
bool integer_parse(const char *text, size_t length, int64_t *value);
bool float_parse(const char *text, size_t length, float *value);
bool double_parse(const char *text, size_t length, double *value);
/* Rounds half up to the type's scale. False also when the value does not fit its precision. */
bool decimal_parse(const char *text, size_t length, const Type *type, int128_t *value);
/* Whether the text is a decimal number of any size. */
bool decimal_is_numeral(const char *text, size_t length);

size_t integer_write(char *out, int64_t value);
size_t float_write(char *out, float value);
size_t double_write(char *out, double value);
size_t decimal_write(char *out, int128_t value, uint32_t scale);

/* digits * 10^exponent, with the fewest digits that read back as the value, which is finite and not negative. As in
 * Java 17, a large whole number below 2^63 can have a digit or two more. */
typedef struct ShortestDigits {
    uint64_t digits;
    int32_t exponent;
} ShortestDigits;

ShortestDigits double_shortest(double value);
ShortestDigits float_shortest(float value);
