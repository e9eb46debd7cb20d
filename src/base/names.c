#include "base/names.h"

#include <stdlib.h>

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void names_sort(NameList names) {
    if (names.count) qsort(names.items, names.count, sizeof *names.items, compare_names);
}
