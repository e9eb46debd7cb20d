/* CSV records that are values of a column, not lines of a file. */
#pragma once

#include "format/csv.h"

/* Reads each of the flat strings as one record with these fields, into one vector per field. Sets malformed[row] if a
 * value is not of its type, or if the record has another number of fields. */
const Vector **csv_parse_lines(Arena *arena, const CsvOptions *options, const Vector *lines, FieldList fields,
                               uint8_t *malformed);
/* The fields _c0, _c1 and so on of one record. */
FieldList csv_infer_line(Arena *arena, const CsvOptions *options, const String *line);
