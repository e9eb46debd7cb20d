/* Serves the profile page on loopback. */
#pragma once

#include "base/options.h"

/* Listens as the spark.ui settings say, has statements kept, and returns the page's link; NULL if the page is off.
 * The link holds a token of its own, which can do no more than the page does. `other_token` is accepted too. */
const char *page_server_start(Arena *arena, OptionList settings, const char *other_token);
