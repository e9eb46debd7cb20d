"""Seeded tables and queries full of joins and subqueries, in the SQL that Spark and DuckDB read alike."""

import itertools
import random
import re
from dataclasses import dataclass
from decimal import Decimal

import pyarrow as pa

# Few values, so that keys repeat and match.
VALUES = {
    "i": (pa.int32(), [0, 1, 2, 3, 4, -1]),
    "j": (pa.int32(), [1, 2, 3]),
    "l": (pa.int64(), [0, 1, 2, 3, 5_000_000_000]),
    "m": (pa.decimal128(5, 1), [Decimal(text) for text in ("0.0", "1.0", "1.5", "2.0", "-1.0")]),
    "d": (pa.float64(), [0.0, -0.0, 1.0, 1.5, 2.0, float("nan"), float("inf")]),
    "s": (pa.string(), ["a", "b", "A", "a string too long to lie inline"]),
}
KINDS = {"i": "int", "j": "int", "l": "int", "m": "decimal", "d": "double", "s": "string"}
LITERALS = {
    "int": ["0", "1", "2", "3"],
    "decimal": ["1.0", "1.5", "1.25", "-0.5"],
    "double": ["CAST(0 AS DOUBLE)", "CAST(1.5 AS DOUBLE)", "CAST('NaN' AS DOUBLE)"],
    "string": ["'a'", "'b'", "'B'"],
}
TABLE_ROWS = [0, 1, 4, 6, 9, 9, 14, 14]
COMPARISONS = ["=", "=", "<>", "<", "<=", ">", ">=", "IS NOT DISTINCT FROM"]


def make_tables(seed):
    chance = random.Random(seed)
    tables = {}
    for number, rows in enumerate(TABLE_ROWS):
        columns = {}
        for name, (arrow_type, values) in VALUES.items():
            null_share = chance.choice([0, 0.2, 0.2])
            cells = [None if chance.random() < null_share else chance.choice(values) for _ in range(rows)]
            columns[name] = pa.array(cells, arrow_type)
        tables[f"t{number}"] = pa.table(columns)
    return tables


def either(miter, duckdb):
    return f"\x01{miter}\x02{duckdb}\x03"


def in_dialect(sql, engine):
    """Picks each `either`'s text for an engine, innermost first."""
    while "\x01" in sql:
        sql = re.sub("\x01([^\x01\x02]*)\x02([^\x01\x03]*)\x03", r"\1" if engine == "miter" else r"\2", sql)
    return sql


@dataclass(frozen=True)
class Value:
    sql: str
    kind: str


class Generator:
    """`columns` are those in scope, `outer` those of enclosing queries, and `depth` the nesting still allowed."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = itertools.count()
        self.common_tables = []
        self.least_joins = 0

    def chance(self, share):
        return self.random.random() < share

    def name(self, prefix):
        return f"{prefix}{next(self.numbers)}"

    def pick(self, columns, kind=None):
        """A column of the kind, or a literal if there is none."""
        fitting = [column for column in columns if kind in (None, column.kind)]
        return self.random.choice(fitting) if fitting else self.literal(kind or "int")

    def literal(self, kind):
        return Value(self.random.choice(LITERALS[kind]), kind)

    def comparable(self, kind):
        return self.random.choice(["int", "decimal", "double"]) if kind != "string" and self.chance(0.2) else kind

    def value(self, columns, depth, kind=None):
        column = self.pick(columns, kind)
        roll = self.random.random()
        if roll < 0.1 and depth > 0:
            return self.scalar_subquery(columns, depth - 1, column.kind)
        if roll < 0.17:
            return Value(f"coalesce({column.sql}, {self.literal(column.kind).sql})", column.kind)
        if roll < 0.22:
            other = self.pick(columns, column.kind)
            return Value(f"CASE WHEN {self.predicate(columns, 0)} THEN {column.sql} ELSE {other.sql} END", column.kind)
        if roll < 0.28 and column.kind == "int":
            return Value(f"({column.sql} + 1)", "int")
        return self.literal(column.kind) if roll < 0.31 else column

    def comparison(self, left, right, operators):
        first = self.value(left, 0)
        second = self.pick(right, self.comparable(first.kind))
        return f"({first.sql} {self.random.choice(operators)} {second.sql})"

    def predicate(self, columns, depth):
        roll = self.random.random()
        if roll < 0.45 and depth > 0:
            return self.subquery_test(columns, depth - 1)
        roll = self.random.random()
        if roll < 0.25:
            word = self.random.choice(["AND", "OR", "OR"])
            return f"({self.predicate(columns, depth)} {word} {self.predicate(columns, 0)})"
        if roll < 0.3:
            common, *rest = (self.predicate(columns, 0) for _ in range(3))
            return f"(({common} AND {rest[0]}) OR ({rest[1]} AND {common}))"
        if roll < 0.36:
            return f"(NOT {self.predicate(columns, depth)})"
        value = self.value(columns, depth)
        if roll < 0.5:
            return f"({value.sql} IS {self.random.choice(['', 'NOT '])}NULL)"
        if roll < 0.58:
            items = [self.literal(value.kind).sql for _ in range(2)] + ["NULL"] * self.chance(0.2)
            return f"({value.sql} {self.random.choice(['', 'NOT '])}IN ({', '.join(items)}))"
        other = self.pick(columns if self.chance(0.4) else [], self.comparable(value.kind))
        return f"({value.sql} {self.random.choice(COMPARISONS)} {other.sql})"

    def link(self, left, right):
        """A condition between two sets of columns, mostly an equality."""
        parts = [self.comparison(left, right, ["="] if self.chance(0.7) else COMPARISONS)]
        if self.chance(0.25):
            parts.append(self.comparison(left, right, COMPARISONS))
        if self.chance(0.2):
            parts.append(self.predicate(left + right, 0))
        return "(" + (" OR " if self.chance(0.1) else " AND ").join(parts) + ")"

    def subquery_test(self, columns, depth):
        negation = self.random.choice(["", "NOT "])
        outer = columns if self.chance(0.7) else []
        if self.chance(0.45):
            return f"({negation}EXISTS ({self.query(['int'], outer, depth)}))"
        values = [self.pick(columns) for _ in range(1 + self.chance(0.25))]
        query = self.query([value.kind for value in values], outer, depth)
        if len(values) == 1:
            return f"({values[0].sql} {negation}IN ({query}))"
        # DuckDB does not compare rows that have NULLs column by column, so it gets the definition.
        alias = self.name("r")
        equal = f"({values[0].sql} = {alias}.c0 AND {values[1].sql} = {alias}.c1)"
        rank = f"CASE WHEN {equal} THEN 2 WHEN {equal} IS NULL THEN 1 ELSE 0 END"
        best = f"(SELECT max(x) FROM (SELECT {rank} AS x FROM ({query}) {alias}))"
        spelled = f"(CASE coalesce({best}, 0) WHEN 2 THEN true WHEN 0 THEN false END)"
        return f"({negation}{either(f'(({values[0].sql}, {values[1].sql}) IN ({query}))', spelled)})"

    def scalar_subquery(self, columns, depth, kind):
        outer = columns if self.chance(0.85) else []
        if self.chance(0.3):
            return Value(f"({self.select([kind], outer, depth)} ORDER BY 1 NULLS LAST LIMIT 1)", kind)
        return Value(f"({self.grouped([kind], outer, depth, with_keys=False)})", kind)

    def aggregate(self, columns, kind):
        column = self.pick(columns, kind)
        if kind == "int" and self.chance(0.5):
            counted = self.pick(columns).sql
            return self.random.choice(["count(*)", f"count({counted})", f"count(DISTINCT {counted})"])
        function = self.random.choice(
            ["min", "max"] + ["sum", "sum"] * (kind != "string") + ["avg"] * (kind == "decimal")
        )
        term = self.value(columns, 0, kind) if self.chance(0.3) else column
        if function == "avg" and self.chance(0.5):
            term = self.pick(columns, "int")
        call = f"{function}({term.sql})" + f" FILTER (WHERE {self.predicate(columns, 0)})" * self.chance(0.1)
        # The engines give sums and averages different types.
        return f"CAST({call} AS DECIMAL(16, 2))" if kind == "decimal" else call

    def relation(self, outer, depth):
        alias = self.name("r")
        if self.common_tables and self.chance(0.4):
            source, kinds = self.random.choice(self.common_tables)
        elif depth > 0 and self.chance(0.3):
            kinds = self.kinds()
            source = f"({self.query(kinds, outer, depth - 1)})"
        else:
            table = self.random.choices(range(len(TABLE_ROWS)), [1, 2] + [6] * (len(TABLE_ROWS) - 2))[0]
            return f"t{table} {alias}", [Value(f"{alias}.{name}", kind) for name, kind in KINDS.items()]
        return f"{source} {alias}", [Value(f"{alias}.c{place}", kind) for place, kind in enumerate(kinds)]

    def join(self, left, columns, outer, depth):
        kind = self.random.choice(["INNER"] * 5 + ["LEFT"] * 3 + ["RIGHT", "FULL", "SEMI", "ANTI", "CROSS", "LATERAL"])
        if kind == "LATERAL" and depth > 0:
            kinds, alias = self.kinds(), self.name("r")
            right = f"LATERAL ({self.query(kinds, columns, depth - 1)}) {alias}"
            added = [Value(f"{alias}.c{place}", kind) for place, kind in enumerate(kinds)]
            return f"{left} {self.random.choice(['INNER', 'LEFT'])} JOIN {right} ON true", columns + added
        right, added = self.relation(outer if kind in ("INNER", "CROSS") else [], depth)
        if kind in ("CROSS", "LATERAL"):
            return f"{left} CROSS JOIN {right}", columns + added
        condition = self.link(columns, added)
        if kind == "INNER" and self.chance(0.1):
            condition += f" AND {self.predicate(columns + added, depth)}"
        return f"{left} {kind} JOIN {right} ON {condition}", columns + added * (kind not in ("SEMI", "ANTI"))

    def source(self, outer, depth):
        """FROM and WHERE."""
        joins = self.random.choice([0, 0, 0, 1] if outer else [0, 1, 1, 2, 3, 4][: 2 + 2 * depth])
        sql, columns = self.relation(outer, depth)
        for _ in range(max(joins, self.least_joins)):
            sql, columns = self.join(sql, columns, outer, depth)
        conditions = [self.link(columns, outer)] if outer and self.chance(0.85) else []
        if self.chance(0.6 if depth else 0.3):
            conditions.append(self.predicate(columns + outer * self.chance(0.2), depth))
        return f"FROM {sql}" + (" WHERE " + " AND ".join(conditions) if conditions else ""), columns

    def kinds(self):
        return self.random.choices(["int", "int", "int", "decimal", "double", "string"], k=self.random.randint(1, 3))

    @staticmethod
    def items(expressions):
        return ", ".join(f"{sql} AS c{place}" for place, sql in enumerate(expressions))

    def select(self, kinds, outer, depth):
        source, columns = self.source(outer, depth)
        visible = columns + outer * self.chance(0.15)
        items = [self.value(visible, depth, kind).sql for kind in kinds]
        if kinds[0] == "int" and self.chance(0.2):
            items[0] = f"CAST({self.predicate(columns, depth)} AS INT)"
        elif kinds[0] == "int" and self.chance(0.08):
            key, order = self.pick(columns), self.pick(columns, "int")
            items[0] = f"rank() OVER (PARTITION BY {key.sql} ORDER BY {order.sql} + 0 NULLS FIRST)"
        return f"SELECT {'DISTINCT ' * self.chance(0.15)}{self.items(items)} {source}"

    def grouped(self, kinds, outer, depth, with_keys):
        source, columns = self.source(outer, depth)
        keys = list(dict.fromkeys(self.pick(columns) for _ in range(self.random.randint(1, 2)))) * with_keys
        items = []
        for kind in kinds:
            fitting = [key.sql for key in keys if key.kind == kind]
            items.append(fitting[0] if fitting and self.chance(0.5) else self.aggregate(columns, kind))
        sql = f"SELECT {self.items(items)} {source}"
        if keys:
            sql += " GROUP BY " + ", ".join(key.sql for key in keys)
        if self.chance(0.2):
            sql += f" HAVING count(*) {self.random.choice(['=', '<', '>'])} {self.random.randint(0, 2)}"
        return sql

    def query(self, kinds, outer, depth):
        roll = self.random.random()
        if roll < 0.12:
            word = self.random.choice(["UNION", "INTERSECT", "EXCEPT"]) + self.random.choice(["", " ALL"])
            return f"({self.select(kinds, outer, depth)}) {word} ({self.select(kinds, outer, 0)})"
        if roll < 0.4:
            sql = self.grouped(kinds, outer, depth, with_keys=self.chance(0.7))
        else:
            sql = self.select(kinds, outer, depth)
        if self.chance(0.15):
            order = (f"{place + 1} {self.random.choice(['ASC', 'DESC'])} NULLS FIRST" for place in range(len(kinds)))
            sql += f" ORDER BY {', '.join(order)} LIMIT {self.random.randint(1, 4)}" + " OFFSET 1" * self.chance(0.3)
        return sql


def make_query(seed):
    generator = Generator(seed)
    if generator.chance(0.15):
        # Few of the others are totals over plain joins, which can be aggregated early.
        generator.least_joins = generator.random.randint(1, 3)
        return generator.grouped(generator.kinds()[:2], [], 0, with_keys=generator.chance(0.7))
    prefix = ""
    if generator.chance(0.15):
        kinds = generator.kinds()
        prefix = f"WITH w AS ({generator.query(kinds, [], 1)}) "
        generator.common_tables.append(("w", kinds))
    return prefix + generator.query(generator.kinds(), [], generator.random.choice([1, 1, 2]))
