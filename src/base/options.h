/* The OPTIONS and properties of a table. */
#pragma once

#include "base/list.h"

typedef struct Option {
    const char *key, *value; /* Keys are compared without regard to case. */
} Option;
typedef LIST(Option) OptionList;

/* The last value given for a key, or NULL. */
const char *options_find(OptionList options, const char *key);
const char *options_text(OptionList options, const char *key, const char *fallback);
/* These raise if the value has another form. */
bool options_boolean(OptionList options, const char *key, bool fallback);
int64_t options_count(OptionList options, const char *key, int64_t fallback);
