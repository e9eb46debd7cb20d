/* Cuts a text file into lines. It is split by size alone, and any thread may read any split. */
#pragma once

#include "base/byte_source.h"
#include "base/options.h"
#include "types/utf8.h"

typedef struct LineOptions {
    const char *encoding;
    Text separator; /* Empty for any of \n, \r\n and \r. */
    bool is_whole;  /* The whole file is one line. */
} LineOptions;

/* From `encoding`, `lineSep` and the option that makes a file one record. */
LineOptions line_options(OptionList options, const char *whole_key);

typedef struct LineFile {
    const ByteSource *source; /* In UTF-8. */
    LineOptions options;
    uint64_t start; /* After any byte order mark. */
    uint32_t split_count;
} LineFile;

LineFile line_file_open(Arena *arena, LineOptions options, const ByteSource *source);
/* From the length of the first lines. */
double line_file_estimate_count(const LineFile *file, Arena *scratch);
/* The line, from 1, that holds an offset. Reads all that comes before, so it is for messages. */
uint64_t line_file_number(const LineFile *file, Arena *scratch, uint64_t offset);

typedef struct LineCursor {
    const LineFile *file;
    Text text;
    uint64_t file_offset; /* Of the text. */
    size_t next;
    bool is_done;

    /* Line feeds and carriage returns are listed some way ahead. */
    uint32_t *breaks, break_count, next_break;
    size_t searched;
    bool is_ascii; /* True only if the lines given so far are. */
} LineCursor;

/* Loads the lines that start in one split. */
LineCursor line_cursor(const LineFile *file, Arena *arena, uint32_t split);
/* The next line, without its end. */
bool line_next(LineCursor *cursor, Text *line);
