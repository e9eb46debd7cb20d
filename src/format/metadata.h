/* A column's metadata: the text of a JSON object, or NULL where it has no members. */
#pragma once

#include "format/json.h"

/* Raises unless the text is a JSON object, or empty. */
const char *metadata_parse(Arena *arena, const char *text);
/* That of a field in Spark's JSON form of a schema. */
const char *metadata_of_field(Arena *arena, const JsonToken *field);
/* The members of both. Those of `over` win. */
const char *metadata_merge(Arena *arena, const char *under, const char *over);

/* Whether a field within the type has any. */
bool metadata_occurs_in(const Type *type);

/* A COMMENT is the member "comment". These two accept NULL. */
const char *metadata_of_comment(Arena *arena, const char *comment);
const char *metadata_comment(Arena *arena, const char *metadata);

/* The fields, at any depth, with the metadata that a schema in Spark's JSON form gives those of their names. The schema
 * may be NULL or malformed. */
FieldList metadata_adopt(Arena *arena, FieldList fields, const char *spark_schema);
