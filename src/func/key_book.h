/* A key book numbers the distinct rows of some columns while a query runs, so that the operators in between can group
 * by one small integer. Every row is coded before any is decoded. A book serves one run of a plan, in one process. */
#pragma once

#include "plan/function.h"

typedef struct KeyBook KeyBook;

/* keys_repeat says that there will be far more rows than codes. */
KeyBook *key_book_create(Query *query, ExprList keys, double expected_codes, bool keys_repeat);
/* Whether threads would code so many rows side by side, which they can only if the first key has many values. */
bool key_book_is_sharded(const Query *query, double expected_rows);
/* An INT that is equal in two rows if the keys are, and never NULL. */
const Expr *key_book_code(const KeyBook *book);
/* One of the keys, from a code. NULL gives NULL. */
const Expr *key_book_key(const KeyBook *book, uint32_t key, const Expr *code);

bool expr_is_key_code(const Expr *expr);
/* Which of its book's keys the expression gives, or -1 if key_book_key did not make it. */
int expr_decoded_key(const Expr *expr);
