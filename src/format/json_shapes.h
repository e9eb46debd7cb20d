/* Lines of a JSON file mostly differ only in their values. A line's shape is its text without the digits of its numbers
 * and the content of its string values. Once a shape has been checked, a line that has it needs no scanning: its
 * tokens are the shape's, with the values' places filled in. */
#pragma once

#include "format/json.h"

typedef struct JsonShapes JsonShapes;
typedef struct JsonShape JsonShape;

/* Tokens are given only for the members named in `wanted`, or for all if it is NULL. */
JsonShapes *json_shapes_create(Arena *arena, const FieldList *wanted);
/* The shape of a line that is one standard object. NULL for any other, and when shapes do not pay. */
JsonShape *json_shapes_find(JsonShapes *shapes, Text line);
/* Appends the tokens of the line that was last found. They last as long as the line and the shapes. */
void json_shapes_tokens(const JsonShapes *shapes, const JsonShape *shape, Text line, Arena *arena, JsonTokens *tokens);
/* A flag by which the caller says that it wants no more tokens of a shape. Lines of one shape have the same members
 * with the same kinds of values, and no integer of more than 18 digits. */
bool *json_shape_flag(JsonShape *shape);
