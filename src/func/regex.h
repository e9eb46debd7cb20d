/* Regular expressions with Java's syntax and rules, run by PCRE2's compiler to machine code. */
#pragma once

#include "types/utf8.h"

/* Holds its last match, so one thread uses it. */
typedef struct Regex Regex;

/* Raises for a malformed pattern. `function` is for the message. */
Regex *regex_compile(Arena *arena, Text pattern, const char *function);
uint32_t regex_group_count(const Regex *regex);
/* -1 if there is no such group. */
int32_t regex_group_number(const Regex *regex, const char *name);

/* A walk over the matches in valid UTF-8. Start one with {regex, subject}. */
typedef struct Matcher {
    const Regex *regex;
    Text subject;
    size_t start, end; /* Of the current match. */
    size_t next;       /* Where the next search starts. */
} Matcher;

bool matcher_find(Matcher *matcher);
/* Empty for a group that took no part in the match. */
Text matcher_group(const Matcher *matcher, uint32_t group);

/* The pattern in PCRE2's syntax. */
Text regex_translate(Arena *arena, Text pattern);
