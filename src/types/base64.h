/* Base 64 with the standard alphabet. */
#pragma once

#include "types/utf8.h"

void base64_write(Buffer *out, Text bytes);
/* Padding is optional. White space is skipped, and unless `strict` so is all else outside the alphabet. */
bool base64_parse(Buffer *out, Text text, bool strict);
