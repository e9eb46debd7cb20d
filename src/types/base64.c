#include "types/base64.h"

#include <nettle/base64.h>

#include "types/cursor.h"

void base64_write(Buffer *out, Text bytes) {
    size_t length = BASE64_ENCODE_RAW_LENGTH(bytes.length);
    base64_encode_raw(buffer_reserve(out, length), bytes.length, (const uint8_t *)bytes.bytes);
    out->length += length;
}

/* Byte by byte, because Java forgives more than the library's whole-text call does. */
bool base64_parse(Buffer *out, Text text, bool strict) {
    struct base64_decode_ctx decoder;
    base64_decode_init(&decoder);
    uint8_t *at = (uint8_t *)buffer_reserve(out, text.length);
    size_t digits = 0, padding = 0;
    for (size_t i = 0; i < text.length; i++) {
        char byte = text.bytes[i];
        if (byte == '=') {
            padding++;
        } else if (byte_is_letter(byte) || byte_is_digit(byte) || byte == '+' || byte == '/') {
            if (padding) return false;
            at += base64_decode_single(&decoder, at, byte);
            digits++;
        } else if (strict && !byte_is_blank(byte)) {
            return false;
        }
    }
    out->length = (size_t)((char *)at - out->data);
    return digits % 4 != 1 && (!padding || (digits % 4 && digits % 4 + padding >= 4));
}
