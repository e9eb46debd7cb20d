/* What the kernels of the binary operators share. An operator's Function.variant is one of these characters. */
#pragma once

#include "eval/kernel.h"

typedef enum Operator {
    OP_ADD = '+',
    OP_SUBTRACT = '-',
    OP_MULTIPLY = '*',
    OP_DIVIDE = '/',
    OP_REMAINDER = '%',
    OP_QUOTIENT = 'd',
    OP_MODULUS = 'p',
} Operator;

/* Raises in ANSI mode, and else makes the row NULL. Does nothing if an operand is NULL. */
void arithmetic_divided_by_zero(const Call *call, Vector *result, uint32_t row);
/* The operation on this row's operands, for errors. */
const char *arithmetic_text(const Call *call, uint32_t row);

/* Spark's result type for two decimal operands. */
const Type *decimal_result_type(Arena *arena, Operator op, const Type *a, const Type *b);
const Vector *decimal_arithmetic(const Call *call);
