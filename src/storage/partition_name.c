#include "storage/partition_name.h"

#include <ctype.h>
#include <stdlib.h>

static const char null_partition[] = "__HIVE_DEFAULT_PARTITION__";

static const char *unescape(Arena *arena, const char *text, size_t length) {
    char *plain = arena_alloc(arena, length + 1), *out = plain;
    for (size_t i = 0; i < length; i++) {
        *out++ = text[i];
        if (text[i] != '%' || i + 2 >= length) continue;
        char digits[] = {text[i + 1], text[i + 2], 0};
        if (!isxdigit((unsigned char)digits[0]) || !isxdigit((unsigned char)digits[1]) || strcmp(digits, "00") == 0)
            continue;
        out[-1] = (char)strtol(digits, NULL, 16);
        i += 2;
    }
    *out = 0;
    return plain;
}

bool partition_name_parse(Arena *arena, const char *name, PartitionName *parsed) {
    const char *equals = strchr(name, '=');
    if (!equals || equals == name) return false;
    parsed->key = unescape(arena, name, (size_t)(equals - name));
    parsed->value = strcmp(equals + 1, null_partition) == 0 ? NULL : unescape(arena, equals + 1, strlen(equals + 1));
    return true;
}

static void write_escaped(Buffer *out, const char *text, size_t length, bool escape_first) {
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = (unsigned char)text[i];
        if (byte < ' ' || byte == 0x7f || strchr("\"#%'*/:=?[\\]^{", byte) || (escape_first && i == 0))
            buffer_printf(out, "%%%02X", byte);
        else
            buffer_putc(out, (char)byte);
    }
}

void partition_name_write(Buffer *out, const char *key, const char *value, size_t value_length) {
    /* A leading dot would hide the folder. */
    write_escaped(out, key, strlen(key), key[0] == '.');
    buffer_putc(out, '=');
    if (!value) {
        buffer_puts(out, null_partition);
        return;
    }
    bool reads_as_null = value_length == strlen(null_partition) && memcmp(value, null_partition, value_length) == 0;
    write_escaped(out, value, value_length, reads_as_null);
}
