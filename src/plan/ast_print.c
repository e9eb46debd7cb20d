#include "plan/ast_print.h"

#include "plan/print.h"

static void print_names(Buffer *out, NameList names, const char *separator) {
    list_each (name, names) buffer_printf(out, "%s%s", name == names.items ? "" : separator, *name);
}

static void print_list(Buffer *out, const char *before, AstList asts, const char *separator, const char *after) {
    buffer_puts(out, before);
    list_each (ast, asts) {
        if (ast != asts.items) buffer_puts(out, separator);
        ast_print(out, *ast);
    }
    buffer_puts(out, after);
}

static void print_one(Buffer *out, const char *before, const Ast *ast, const char *after) {
    if (ast) print_list(out, before, (AstList){&ast, 1}, "", after);
}

static void print_call(Buffer *out, const Ast *call) {
    if (call->args.count == 2 && call->name[0] && strchr("+-*/%&|^", call->name[0])) {
        print_list(out, "(", call->args, arena_printf(out->arena, " %s ", call->name), ")");
        return;
    }
    buffer_printf(out, "'%s(%s", call->name, call->distinct ? "distinct " : "");
    print_list(out, "", call->args, ", ", call->null_treatment == NULLS_IGNORE ? ") ignore nulls" : ")");
    if (call->within_group.count) print_list(out, " WITHIN GROUP (ORDER BY ", call->within_group, ", ", ")");
    print_one(out, " FILTER (WHERE ", call->filter, ")");
    if (!call->window) return;
    print_list(out, " windowspecdefinition([", call->window->partition, ", ", "], ");
    print_list(out, "[", call->window->order, ", ", "])");
}

static void print_case(Buffer *out, AstList args) {
    buffer_puts(out, "CASE");
    for (uint32_t i = 0; i < args.count; i++)
        print_one(out, i % 2 ? " THEN " : i + 1 < args.count ? " WHEN " : " ELSE ", args.items[i], "");
    buffer_puts(out, " END");
}

static void print_star(Buffer *out, const Ast *star) {
    print_names(out, star->parts, ".");
    buffer_puts(out, star->parts.count ? ".*" : "*");
    if (star->args.count) print_list(out, " EXCEPT (", star->args, ", ", ")");
}

void ast_print(Buffer *out, const Ast *ast) {
    static const char *const symbols[] = {" = ", " = ", " < ", " <= ", " > ", " >= ", " <=> "};
    error_check_stack();
    AstList args = ast->args;
    switch (ast->kind) {
    case AST_LITERAL: expr_print(out, ast->literal); break;
    case AST_PARAMETER: buffer_printf(out, "parameter(%s)", ast->name ? ast->name : "?"); break;
    case AST_COLUMN:
        buffer_putc(out, '\'');
        print_names(out, ast->parts, ".");
        break;
    case AST_STAR: print_star(out, ast); break;
    case AST_ALIAS:
        print_list(out, "", args, "", " AS ");
        print_names(out, ast->parts, ", ");
        break;
    case AST_CALL: print_call(out, ast); break;
    case AST_NAMED_ARGUMENT: print_list(out, arena_printf(out->arena, "%s => ", ast->name), args, "", ""); break;
    case AST_CAST:
        print_list(out, ast->is_try ? "try_cast(" : "cast(", args, "", " as ");
        buffer_printf(out, "%s)", type_name(out->arena, ast->type));
        break;
    case AST_AND: print_list(out, "(", args, " AND ", ")"); break;
    case AST_OR: print_list(out, "(", args, " OR ", ")"); break;
    case AST_NOT: print_list(out, "NOT ", args, "", ""); break;
    case AST_COMPARE: print_list(out, ast->op == CMP_NE ? "NOT (" : "(", args, symbols[ast->op], ")"); break;
    case AST_IS_NULL: print_list(out, "isnull(", args, "", ")"); break;
    case AST_BETWEEN: print_list(out, "'between(", args, ", ", ")"); break;
    case AST_IN:
        ast_print(out, args.items[0]);
        print_list(out, " IN (", (AstList){args.items + 1, args.count - 1}, ",", ")");
        break;
    case AST_CASE: print_case(out, args); break;
    case AST_SUBSCRIPT: print_list(out, "", args, "[", "]"); break;
    case AST_FIELD: print_list(out, "", args, "", arena_printf(out->arena, ".%s", ast->name)); break;
    case AST_ROW: print_list(out, "struct(", args, ", ", ")"); break;
    case AST_LAMBDA:
        print_list(out, "lambdafunction(", args, "", ", ");
        print_names(out, ast->parts, ", ");
        buffer_putc(out, ')');
        break;
    case AST_SCALAR_SUBQUERY: buffer_puts(out, "scalar-subquery"); break;
    case AST_EXISTS: buffer_puts(out, "exists"); break;
    case AST_IN_SUBQUERY: print_list(out, "", args, ", ", " IN (list)"); break;
    case AST_SORT_KEY:
        print_list(out, "", args, "", ast->descending ? " DESC NULLS " : " ASC NULLS ");
        buffer_puts(out, ast->nulls_first ? "FIRST" : "LAST");
        break;
    case AST_GROUP: print_list(out, "(", args, ", ", ")"); break;
    case AST_ROLLUP: print_list(out, "rollup(", args, ", ", ")"); break;
    case AST_CUBE: print_list(out, "cube(", args, ", ", ")"); break;
    case AST_GROUPING_SETS: print_list(out, "groupingsets(", args, ", ", ")"); break;
    }
}

static void print_bracketed(Buffer *out, const char *before, NameList names) {
    buffer_printf(out, "%s[", before);
    print_names(out, names, ", ");
    buffer_putc(out, ']');
}

static void print_join(Buffer *out, const Relation *join) {
    const char *type = join->cross ? "Cross" : join_type_name(join->join_type);
    buffer_puts(out, join->lateral ? "'LateralJoin " : "'Join ");
    if (join->columns.count) {
        print_bracketed(out, arena_printf(out->arena, "UsingJoin(%s, ", type), join->columns);
        buffer_putc(out, ')');
    } else {
        buffer_printf(out, join->natural ? "NaturalJoin(%s)" : "%s", type);
    }
    print_one(out, ", ", join->condition, "");
}

static void print_select(Buffer *out, const Relation *select) {
    if (select->has_group_by || select->group_by_all)
        print_list(out, select->group_by_all ? "'Aggregate ['all" : "'Aggregate [", select->group_by, ", ", "], ");
    else
        buffer_puts(out, "'Project ");
    print_list(out, "[", select->exprs, ", ", "]");
}

static void print_node(Buffer *out, const Relation *relation) {
    const char *name = relation->name;
    AstList exprs = relation->exprs;
    switch (relation->kind) {
    case REL_ONE_ROW: buffer_puts(out, "OneRowRelation"); break;
    case REL_TABLE: print_bracketed(out, "'UnresolvedRelation ", relation->parts); break;
    case REL_FILES:
        print_bracketed(out, arena_printf(out->arena, "UnresolvedDataSource %s, ", name), relation->parts);
        break;
    case REL_VALUES: buffer_printf(out, "'UnresolvedInlineTable, %u rows", exprs.count); break;
    case REL_DATA: buffer_printf(out, "LocalRelation, %u rows", relation->rows->row_count); break;
    case REL_PLAN: plan_print_node(out, relation->plan); break;
    case REL_FUNCTION:
        print_list(out, arena_printf(out->arena, "'UnresolvedTableValuedFunction [%s], [", name), exprs, ", ", "]");
        break;
    case REL_ALIAS:
        buffer_printf(out, "'SubqueryAlias %s", name ? name : "__auto_generated_subquery_name");
        if (relation->columns.count) print_bracketed(out, ", ", relation->columns);
        break;
    case REL_FILTER: print_one(out, "'Filter ", relation->condition, ""); break;
    case REL_SELECT: print_select(out, relation); break;
    case REL_JOIN: print_join(out, relation); break;
    case REL_UNION: buffer_puts(out, "'Union false, false"); break;
    case REL_INTERSECT: buffer_puts(out, relation->distinct ? "'Intersect false" : "'Intersect All true"); break;
    case REL_EXCEPT: buffer_puts(out, relation->distinct ? "'Except false" : "'Except All true"); break;
    case REL_SORT: print_list(out, "'Sort [", exprs, ", ", relation->within_partitions ? "], false" : "], true"); break;
    case REL_LIMIT:
        print_one(out, "'GlobalLimit ", relation->limit, relation->offset ? ", " : "");
        print_one(out, "'Offset ", relation->offset, "");
        break;
    case REL_REPARTITION:
        print_list(out, "'RepartitionByExpression [", exprs, ", ", "]");
        if (relation->partition_count) buffer_printf(out, ", %lld", (long long)relation->partition_count);
        break;
    case REL_HINT: print_list(out, arena_printf(out->arena, "'UnresolvedHint %s, [", name), exprs, ", ", "]"); break;
    case REL_WITH: buffer_puts(out, relation->recursive ? "CTE recursive" : "CTE"); break;
    case REL_LATERAL_VIEW:
        print_list(out, "'Generate ", exprs, "", relation->outer ? ", true" : ", false");
        print_bracketed(out, ", ", relation->columns);
        break;
    case REL_PIVOT:
        print_list(out, "'Pivot [", relation->keys, ", ", "], ");
        print_list(out, "[", relation->values, ", ", "], ");
        print_list(out, "[", exprs, ", ", "]");
        break;
    case REL_UNPIVOT:
        print_list(out, "'Unpivot [", relation->values, ", ", "], ");
        print_bracketed(out, arena_printf(out->arena, "%s, ", name), relation->columns);
        break;
    case REL_SAMPLE: buffer_printf(out, "'Sample %g, %g", relation->lower_fraction, relation->upper_fraction); break;
    case REL_REWRITE: buffer_printf(out, "'%s", name ? name : "Project"); break;
    case REL_RESOLVED: break;
    }
}

static TextTree *relation_tree(Arena *arena, const Relation *relation);

static void add_subqueries(Arena *arena, TextTree *tree, const Ast *ast) {
    if (!ast) return;
    error_check_stack();
    list_each (arg, ast->args) add_subqueries(arena, tree, *arg);
    if (ast->subquery) list_push(arena, &tree->children, relation_tree(arena, ast->subquery));
}

static TextTree *relation_tree(Arena *arena, const Relation *relation) {
    error_check_stack();
    Buffer line = {arena};
    print_node(&line, relation);
    TextTree *tree = text_tree_new(arena, buffer_text(&line), NULL);
    list_each (expr, relation->exprs) add_subqueries(arena, tree, *expr);
    add_subqueries(arena, tree, relation->condition);
    list_each (cte, relation->ctes) list_push(arena, &tree->children, relation_tree(arena, *cte));
    list_each (input, relation->inputs) list_push(arena, &tree->children, relation_tree(arena, *input));
    if (relation->kind == REL_SELECT && relation->condition) {
        Buffer having = {arena};
        print_one(&having, "'UnresolvedHaving ", relation->condition, "");
        tree = text_tree_new(arena, buffer_text(&having), tree);
    }
    bool distinct = relation->distinct && (relation->kind == REL_SELECT || relation->kind == REL_UNION);
    return distinct ? text_tree_new(arena, "'Distinct", tree) : tree;
}

void relation_print(Buffer *out, const Relation *relation) {
    text_tree_print(out, relation_tree(out->arena, relation));
}

/* NULL for one that would tell a reader nothing. */
static const char *step_name(const Relation *relation) {
    switch (relation->kind) {
    case REL_FILTER: return "filter";
    case REL_SELECT: return relation->has_group_by ? "groupBy" : relation->distinct ? "distinct" : "select";
    case REL_JOIN: return "join";
    case REL_UNION: return "union";
    case REL_INTERSECT: return "intersect";
    case REL_EXCEPT: return "except";
    case REL_SORT: return "sort";
    case REL_LIMIT: return "limit";
    case REL_REPARTITION: return "repartition";
    case REL_PIVOT: return "pivot";
    case REL_UNPIVOT: return "unpivot";
    case REL_SAMPLE: return "sample";
    case REL_REWRITE: return relation->name && strcmp(relation->name, "Project") != 0 ? relation->name : "select";
    default: return NULL;
    }
}

/* PySpark's table() arrives as SQL too, with the name as a parameter. */
static bool is_sql(const Relation *relation) {
    return relation->position.source && relation->kind != REL_TABLE;
}

static void print_source(Buffer *out, const Relation *source) {
    if (is_sql(source))
        buffer_puts(out, source->position.source->text);
    else if (source->kind == REL_TABLE || source->kind == REL_FILES)
        print_names(out, source->parts, source->kind == REL_TABLE ? "." : ", ");
    else
        buffer_puts(out, source->kind == REL_FUNCTION ? source->name
                         : source->kind == REL_PLAN   ? "computed rows"
                                                      : "local rows");
}

const char *relation_outline(Arena *arena, const Relation *relation) {
    enum { MAX_STEPS = 12 };
    const char *steps[MAX_STEPS];
    uint32_t count = 0;
    bool is_cut = false;
    for (; !relation->position.source && relation->inputs.count; relation = relation->inputs.items[0]) {
        const char *name = step_name(relation);
        if (!name || (count && strcmp(steps[count - 1], name) == 0)) continue;
        is_cut |= count == MAX_STEPS;
        if (!is_cut) steps[count++] = name;
    }
    Buffer out = {arena};
    print_source(&out, relation);
    if (count && is_sql(relation)) buffer_puts(&out, "\n--");
    if (is_cut) buffer_puts(&out, " → …");
    while (count) buffer_printf(&out, " → %s", steps[--count]);
    return buffer_text(&out);
}
