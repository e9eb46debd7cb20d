/* How errors show the SQL that they are about. */
#pragma once

#include "base/error.h"

#define EXCERPT_HEADING "\n\n== SQL ==\n"

/* Ends the message with the line that the position is in, and a mark under the place. It leaves out a source that holds
 * a secret, of which an excerpt could show the value without the name. */
void error_add_excerpt(Error *error, Position position);
/* The end of the line, or of as many whole characters as an excerpt has room for. */
const char *excerpt_end(const char *text, const char *limit);
bool source_has_secret(const SqlSource *source);
