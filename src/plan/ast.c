#include "plan/ast.h"

Ast *ast_new(Arena *arena, AstKind kind, Position position, AstList args) {
    Ast *ast = arena_new(arena, Ast);
    ast->kind = kind;
    ast->position = position;
    ast->args = args;
    return ast;
}

AstList ast_list(Arena *arena, const Ast *const *items, uint32_t count) {
    return (AstList){arena_copy(arena, items, count * sizeof(const Ast *)), count, count};
}

Ast *ast_literal(Arena *arena, Position position, const Expr *literal) {
    Ast *ast = ast_new(arena, AST_LITERAL, position, (AstList){0});
    ast->literal = literal;
    return ast;
}

Ast *ast_call(Arena *arena, Position position, const char *name, AstList args) {
    Ast *ast = ast_new(arena, AST_CALL, position, args);
    ast->name = name;
    return ast;
}

Ast *ast_column(Arena *arena, Position position, const char *name) {
    Ast *ast = ast_new(arena, AST_COLUMN, position, (AstList){0});
    list_push(arena, &ast->parts, name);
    return ast;
}

Ast *ast_alias(Arena *arena, const Ast *operand, const char *name) {
    Ast *ast = ast_new(arena, AST_ALIAS, operand->position, ASTS(arena, operand));
    list_push(arena, &ast->parts, name);
    return ast;
}

Ast *ast_alias_with(Arena *arena, const Ast *operand, const char *name, const char *metadata) {
    Ast *ast = ast_alias(arena, operand, name);
    ast->metadata = metadata;
    return ast;
}

Relation *relation_new(Arena *arena, RelationKind kind, Position position, const Relation *input) {
    Relation *relation = arena_new(arena, Relation);
    relation->kind = kind;
    relation->position = position;
    if (input) list_push(arena, &relation->inputs, input);
    return relation;
}
