"""Whole queries: joins, subqueries, groups, set operations, CTEs and limits.

Over large tables every join and correlation has an equality of keys, so that results stay near the tables' size.
"""

import itertools
import re
from dataclasses import dataclass

from . import forms
from .draws import Node, part
from .expressions import KINDS, NESTED, ORDERED_KINDS, UNORDERED, Column, Expressions
from .forms import either, in_dialect
from .tables import COLUMNS, KEYS

TABLE_KINDS = {name: column[0] for name, column in COLUMNS.items()} | KEYS
TABLES = [0, 0, 0, 1, 2, 2, 3, 3, 3, 4, 4, 4, 5, 5, 5, 5, 6, 6, 6, 6, 7, 7, 7, 8, 8]
JOINS = (
    ["INNER"] * 6 + ["LEFT"] * 4 + ["RIGHT", "FULL", "SEMI", "ANTI"] * 2 + ["CROSS", "LATERAL", "LATERAL", "EXPLODE"]
)


@dataclass(frozen=True)
class Query:
    spark: str
    duckdb: str
    kinds: list
    ordered: bool
    tree: Node


def select_list(expressions):
    return ", ".join(f"{sql} AS c{place}" for place, sql in enumerate(expressions))


def columns_of(alias, kinds):
    return [Column(f"{alias}.c{place}", kind, identifies=True) for place, kind in enumerate(kinds)]


class Generator(Expressions):
    """`outer` are the columns of enclosing queries, and `kinds` those of the columns that a query must have."""

    def __init__(self, large, seed=None, tree=None):
        super().__init__(seed, tree)
        self.large = large
        self.numbers = itertools.count()
        self.common_tables = []
        self.table = 0

    def alias(self):
        return f"r{next(self.numbers)}"

    @part
    def kinds(self):
        kinds = [self.choice(KINDS) for _ in range(self.choice([1, 2, 2, 3, 4]))]
        return ["key"] * self.large + kinds + ["map"] * self.chance(0.03)

    @part
    def comparison(self, left, right, equal):
        present = {column.kind for column in right}
        kind = self.kind_in([column for column in left if column.kind in present])
        other = self.pick(right, self.comparable(kind))
        return f"({self.value(left, 0, kind)} {'=' if equal else self.operator(kind)} {other})"

    def key_equality(self, left, right):
        def has(columns, kind):
            return any(column.kind == kind for column in columns)

        pairs = [("key", "key"), ("ref", "key"), ("ref", "key"), ("name", "name"), ("name_ref", "name")]
        if sum(column.kind == "key" for column in left) <= 2:
            pairs += [("key", "ref"), ("name", "name_ref")]
        first, second = self.choice([pair for pair in pairs if has(left, pair[0]) and has(right, pair[1])] or pairs)
        return f"({self.pick(left, first)} = {self.pick(right, second)})"

    @part
    def link(self, left, right):
        """A condition between two sets of columns, mostly an equality."""
        if self.chance(0.06):
            value, bound = self.pick(left, "key"), self.pick(right, "key")
            parts = [f"({value} BETWEEN {bound} - 1 AND {bound} + 2)"]
        elif self.large or self.chance(0.15):
            parts = [self.key_equality(left, right)]
        else:
            parts = [self.comparison(left, right, not self.chance(0.3))]
        if self.chance(0.25):
            parts.append(self.comparison(left, right, self.chance(0.3)))
        if self.chance(0.15):
            parts.append(self.predicate(left + right, 0))
        return "(" + (" OR " if self.chance(0.1) and not self.large else " AND ").join(parts) + ")"

    @part
    def subquery_test(self, columns, depth):
        negation = self.choice(["", "NOT "])
        outer = columns * self.chance(0.7)
        if not self.chance(0.55):
            return f"({negation}EXISTS ({self.query(['int'], outer, depth)}))"
        flat = [kind for kind in KINDS if kind not in NESTED]
        kinds = [self.kind_in(columns, flat) for _ in range(1 + (self.chance(0.25) and not self.large))]
        values, query = [self.pick(columns, kind) for kind in kinds], self.query(kinds, outer, depth)
        if len(values) == 1:
            return f"({values[0]} {negation}IN ({query}))"
        # DuckDB does not compare rows that have NULLs column by column, so it gets the definition.
        alias = self.alias()
        equal = f"({values[0]} = {alias}.c0 AND {values[1]} = {alias}.c1)"
        rank = f"CASE WHEN {equal} THEN 2 WHEN {equal} IS NULL THEN 1 ELSE 0 END"
        best = f"(SELECT max(z) FROM (SELECT {rank} AS z FROM ({query}) {alias}))"
        spelled = f"(CASE coalesce({best}, 0) WHEN 2 THEN true WHEN 0 THEN false END)"
        return f"({negation}{either(f'(({values[0]}, {values[1]}) IN ({query}))', spelled)})"

    @part
    def scalar_subquery(self, columns, depth, kind):
        outer = columns * self.chance(0.85)
        if self.chance(0.3) and kind not in UNORDERED:
            return f"({self.select([kind], outer, depth)} ORDER BY {self.sort_key('1')} LIMIT 1)"
        return f"({self.grouped([kind], outer, depth, with_keys=False)})"

    @part
    def relation(self, outer, depth):
        alias = self.alias()
        if self.chance(0.4) and self.common_tables:
            name, kinds = self.choice(self.common_tables)
            return f"{name} {alias}", columns_of(alias, kinds)
        if self.chance(0.3) and depth > 0:
            kinds = self.kinds()
            if self.chance(0.15):
                return f"({self.first_rows(kinds, outer, depth - 1)}) {alias}", columns_of(alias, [*kinds, "int"])
            return f"({self.query(kinds, outer, depth - 1)}) {alias}", columns_of(alias, kinds)
        columns = [Column(f"{alias}.{name}", kind, name == "id") for name, kind in TABLE_KINDS.items()]
        # Reading a table again gives the optimizer something to share.
        self.table = self.table if self.chance(0.25) else self.choice(TABLES)
        return f"t{self.table} {alias}", columns

    @part
    def join(self, left, columns, outer, depth):
        kind = self.choice(JOINS)
        if kind == "LATERAL" and depth > 0:
            kinds, alias = self.kinds(), self.alias()
            right = f"LATERAL ({self.query(kinds, columns, depth - 1)}) {alias}"
            return f"{left} {self.choice(['INNER', 'LEFT'])} JOIN {right} ON true", columns + columns_of(alias, kinds)
        if kind == "EXPLODE":
            alias, function = self.alias(), either("explode", "unnest")
            right = f"LATERAL (SELECT {function}({self.pick(columns, 'array')}) AS c0) {alias}"
            return f"{left} {self.choice(['INNER', 'LEFT'])} JOIN {right} ON true", columns + columns_of(alias, ["int"])
        if kind == "LATERAL" or (kind == "CROSS" and self.large):
            kind = "INNER"
        right, added = self.relation(outer if kind in ("INNER", "CROSS") else [], depth)
        if kind == "CROSS":
            return f"{left} CROSS JOIN {right}", columns + added
        condition = self.link(columns, added)
        if self.chance(0.1):
            condition += f" AND {self.predicate(columns + added, depth if kind == 'INNER' else 0)}"
        return f"{left} {kind} JOIN {right} ON {condition}", columns + added * (kind not in ("SEMI", "ANTI"))

    @part
    def source(self, outer, depth, least_joins=0):
        """FROM and WHERE."""
        joins = self.choice([0, 0, 0, 1] if outer else [0, 1, 1, 2, 0, 3, 4][: 2 + 3 * depth])
        sql, columns = self.relation(outer, depth)
        for _ in range(max(joins, least_joins)):
            sql, columns = self.join(sql, columns, outer, depth)
        conditions = [self.link(outer, columns)] if outer and (self.chance(0.85) or self.large) else []
        if self.chance(0.5 if depth else 0.3):
            conditions.append(self.predicate(columns + outer * self.chance(0.2), depth))
        return f"FROM {sql}" + (" WHERE " + " AND ".join(conditions) if conditions else ""), columns

    @part
    def select(self, kinds, outer, depth):
        source, columns = self.source(outer, depth)
        visible = columns + outer * self.chance(0.15)
        items = [self.value(visible, depth, kind) for kind in kinds]
        if self.chance(0.22) and "map" not in kinds:
            # Two functions could tell equal rows apart in different ways, so only one sees their positions.
            for positions in [False, True][not self.chance(0.3) :]:
                place = self.between(self.large and len(kinds) > 1, len(kinds) - 1)
                items[place] = self.window(columns, kinds[place], positions)
        return f"SELECT {'DISTINCT ' * (self.chance(0.12) and 'map' not in kinds)}{select_list(items)} {source}"

    @part
    def first_rows(self, kinds, outer, depth):
        """The first few rows of each partition, with their rank as a last column."""
        source, columns = self.source(outer, depth)
        key, order = (self.pick(columns, self.kind_in(columns, ORDERED_KINDS)) for _ in range(2))
        items = [self.value(columns, 0, kind) for kind in kinds]
        function = self.choice(["rank", "dense_rank"] + ["row_number"] * 2 * set(kinds).isdisjoint(UNORDERED))
        keys = ", ".join(self.sort_key(sql) for sql in [order, *items * (function == "row_number")])
        ranked = select_list([*items, f"{function}() OVER (PARTITION BY {key} ORDER BY {keys})"])
        return f"SELECT * FROM (SELECT {ranked} {source}) WHERE c{len(kinds)} {self.choice(['<= 2', '= 1', '< 4'])}"

    def grouping_sets(self, keys):
        if not self.chance(0.4):
            return f"{self.choice(['ROLLUP', 'CUBE'])} ({', '.join(keys)})"
        sets = [keys] + [[key for key in keys if self.chance(0.5)] for _ in range(self.between(1, 3))]
        return "GROUPING SETS (" + ", ".join(f"({', '.join(chosen)})" for chosen in sets) + ")"

    @part
    def grouped(self, kinds, outer, depth, with_keys, least_joins=0):
        source, columns = self.source(outer, depth, least_joins)
        groupable = [column for column in columns if column.kind != "map"]
        keys, items, has_sets = [], [], self.chance(0.2)
        for kind in kinds:
            fitting = [column for column in groupable if column.kind == kind]
            if with_keys and fitting and self.chance(0.9 if kind == "key" else 0.45):
                computed = self.call(self.choice(forms.FUNCTIONS[kind]), groupable) if self.chance(0.2) else ""
                is_constant = not re.search(r"r\d+\.", computed)
                keys.append(self.choice(fitting).sql if is_constant or has_sets else computed)
                items.append(keys[-1])
            else:
                items.append(self.aggregate(columns, kind))
        if with_keys and (not keys or self.chance(0.3)):
            keys.append(self.choice(groupable).sql)
        keys = list(dict.fromkeys(keys))
        grouping = f" GROUP BY {', '.join(keys)}" if keys else ""
        if has_sets and keys:
            grouping = f" GROUP BY {self.grouping_sets(keys)}"
            if kinds[-1] == "int" and self.chance(0.5):
                items[-1] = f"grouping({self.choice(keys)})"
        elif self.chance(0.1) and keys:
            grouped = [Column(sql, kind) for sql, kind in zip(items, kinds, strict=True)]
            items[-1] = self.window(grouped, kinds[-1], positions=False)
        if self.chance(0.2):
            bound = self.scalar_subquery([], 0, "int") if self.chance(0.2) and depth else self.between(0, 2)
            grouping += f" HAVING {self.aggregate(columns, 'int')} {self.choice(['>', '<', '<>'])} {bound}"
        return f"SELECT {select_list(items)} {source}{grouping}"

    def order(self, kinds):
        """By every column, so that only equal rows tie."""
        places = list(range(1, len(kinds) + 1))
        first = places.pop(self.between(0, len(places) - 1))
        return " ORDER BY " + ", ".join(self.sort_key(str(place)) for place in [first, *places])

    def limit(self):
        count = self.choice([1, 2, 3, 4, 10, 0] + [100, 5000] * 2 * self.large)
        return f" LIMIT {count}" + f" OFFSET {self.between(1, 3)}" * self.chance(0.3)

    @part
    def body(self, kinds, outer, depth):
        roll = 0 if "map" in kinds else self.draw()
        if roll < 0.58:
            return self.select(kinds, outer, depth)
        if roll < 0.88:
            return self.grouped(kinds, outer, depth, with_keys=self.chance(0.75))
        word = self.choice(["UNION", "UNION", "INTERSECT", "EXCEPT"]) + self.choice([" ALL", ""])
        return f"({self.query(kinds, outer, depth)}) {word} ({self.query(kinds, outer, 0)})"

    @part
    def query(self, kinds, outer, depth):
        sql = self.body(kinds, outer, depth)
        if self.chance(0.12) and all(kind in ORDERED_KINDS for kind in kinds):
            sql += self.order(kinds) + self.limit()
        return sql

    @part
    def common_table(self, name):
        kinds = self.kinds()
        sql = self.query(kinds, [], self.between(0, 1))
        if self.chance(0.15) and not self.large:
            step = select_list([*(f"c{place}" for place in range(len(kinds))), f"c{len(kinds)} + 1"])
            sql = f"SELECT *, 0 FROM ({sql}) UNION ALL SELECT {step} FROM {name} WHERE c{len(kinds)} < 2"
            kinds = [*kinds, "int"]
        self.common_tables.append((name, kinds))
        return f"{name}({', '.join(f'c{place}' for place in range(len(kinds)))}) AS ({sql})"

    def statement(self):
        tables = [self.common_table(f"w{number}") for number in range(self.choice([0] * 10 + [1, 1, 2]))]
        kinds = self.kinds()
        if self.chance(0.15) and "map" not in kinds:
            # Few of the others are totals over plain joins, which can be aggregated early.
            sql = self.grouped(kinds, [], 0, self.chance(0.7), least_joins=self.between(1, 3))
        else:
            sql = self.body(kinds, [], self.choice([0, 1, 1] if self.large else [0, 1, 1, 1, 1, 2]))
        ordered = self.chance(0.25) and all(kind in ORDERED_KINDS for kind in kinds)
        if ordered:
            sql += self.order(kinds) + self.limit() * self.chance(0.7)
        elif self.large:
            sql, kinds = checksum(sql, kinds), ["int", "int"]
        if tables:
            sql = f"WITH {'RECURSIVE ' * any('*, 0' in table for table in tables)}{', '.join(tables)} {sql}"
        return Query(in_dialect(sql, "spark"), in_dialect(sql, "duckdb"), kinds, ordered, self.tree)


def checksum(sql, kinds):
    """The count of rows, and a sum that changes if a value moves to another row."""
    mixed = "1"
    for place, kind in enumerate(kinds):
        digest = forms.fill(forms.DIGESTS[kind].replace("{0}", "{c}"), {"c": f"c{place}"})
        mixed = f"({mixed} * 31 + coalesce(CAST({digest} AS BIGINT), 11)) % 1000003"
    return f"SELECT count(*) AS c0, sum(z * z % 1000033) AS c1 FROM (SELECT {mixed} AS z FROM ({sql}))"
