#include "base/options.h"

#include <errno.h>
#include <stdlib.h>
#include <strings.h>

#include "base/error.h"

const char *options_find(OptionList options, const char *key) {
    for (uint32_t i = options.count; i-- > 0;)
        if (strcasecmp(options.items[i].key, key) == 0) return options.items[i].value;
    return NULL;
}

const char *options_text(OptionList options, const char *key, const char *fallback) {
    const char *value = options_find(options, key);
    return value ? value : fallback;
}

bool options_boolean(OptionList options, const char *key, bool fallback) {
    const char *value = options_find(options, key);
    if (!value) return fallback;
    if (strcasecmp(value, "true") != 0 && strcasecmp(value, "false") != 0)
        error_raise("INVALID_OPTIONS", "The option `%s` must be true or false, not '%s'.", key, value);
    return strcasecmp(value, "true") == 0;
}

int64_t options_count(OptionList options, const char *key, int64_t fallback) {
    const char *value = options_find(options, key);
    if (!value) return fallback;
    char *end;
    errno = 0;
    int64_t count = strtoll(value, &end, 10);
    if (end == value || *end || errno || count < 0)
        error_raise("INVALID_OPTIONS", "The option `%s` must be a whole number of 0 or more, not '%s'.", key, value);
    return count;
}
