/* Syntax trees as text. */
#pragma once

#include "base/buffer.h"
#include "plan/ast.h"

/* As in Spark's parsed plan: ('a + 1) */
void ast_print(Buffer *out, const Ast *ast);
/* The lines under `== Parsed Logical Plan ==`. */
void relation_print(Buffer *out, const Relation *relation);
/* A DataFrame in a few words: its SQL or first source, then the names of its steps. */
const char *relation_outline(Arena *arena, const Relation *relation);
