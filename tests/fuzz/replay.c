/* Takes the place of libFuzzer where the compiler has none: runs each file among the arguments once. */
#include <stdio.h>
#include <stdlib.h>

#include "fuzz.h"

int main(int argc, char **argv) {
    LLVMFuzzerInitialize(&argc, &argv);
    for (char **path = argv + 1; *path; path++) {
        if (**path == '-') continue;
        fprintf(stderr, "Running: %s\n", *path);
        FILE *file = fopen(*path, "rb");
        if (!file || fseek(file, 0, SEEK_END) != 0) fuzz_fail("Cannot read %s.", *path);
        size_t length = (size_t)ftell(file);
        rewind(file);
        uint8_t *bytes = malloc(length);
        LLVMFuzzerTestOneInput(bytes, fread(bytes, 1, length, file));
        free(bytes);
        fclose(file);
    }
    return EXIT_SUCCESS;
}
