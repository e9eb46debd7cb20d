"""Seeded random expressions give DuckDB's values, over plain and dictionary-coded columns with NULLs."""

import random
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROWS = 6000
WORDS = ["", "a", "ab", "b", "twelve bytes", "thirteen bytes", "thirteen bytez", "é"]


def make_table(generator):
    def column(make, kind, null_share=0.15):
        return pa.array([None if generator.random() < null_share else make() for _ in range(ROWS)], kind)

    def cents(limit):
        return Decimal(generator.randint(-limit, limit)).scaleb(-2)

    return pa.table(
        {
            "id": pa.array(range(ROWS), pa.int64()),
            "few": column(lambda: generator.randint(-4, 4), pa.int32()),
            "many": column(lambda: generator.randint(-1000, 1000), pa.int64()),
            "full_column": column(lambda: generator.randint(0, 20), pa.int64(), 0),
            "rate": column(lambda: cents(10), pa.decimal128(4, 2)),
            "price": column(lambda: cents(10 ** generator.choice([3, 13])), pa.decimal128(16, 2)),
            "word": column(lambda: generator.choice(WORDS), pa.string()),
            "other": column(lambda: generator.choice(WORDS), pa.string(), 0),
        }
    )


class Expressions:
    """Makes SQL that means the same in both engines. A remainder is guarded, so no row that is reached can fail."""

    def __init__(self, generator):
        self.pick = generator.choice
        self.between = generator.randint

    def leaf(self, kind):
        if kind == "number":
            return self.pick(["few", "many", "full_column", f"({self.between(-5, 12)})"])
        if kind == "money":
            return self.pick(["rate", "price", "0.05", "1.50"])
        return self.pick(["word", "other", f"'{self.pick(WORDS)}'"])

    def value(self, kind, depth):
        if depth == 0:
            return self.leaf(kind)
        a, b, c = (self.value(kind, self.between(0, depth - 1)) for _ in range(3))
        forms = [
            f"CASE WHEN {self.test(depth - 1)} THEN {a} WHEN {self.test(depth - 1)} THEN {b} ELSE {c} END",
            f"CASE WHEN {self.test(depth - 1)} THEN {a} END",
            f"coalesce({a}, {b}, {c})",
            f"nullif({a}, {b})",
            f"{self.pick(['greatest', 'least'])}({a}, {b})",
        ]
        if kind != "text":
            forms += [f"({a} + {b})", f"({a} - {b})", f"({a} * few)", f"abs({a})"]
        if kind == "text":
            forms.append(f"CASE WHEN {self.test(depth - 1)} THEN 'x' WHEN {self.test(depth - 1)} THEN 'ab' END")
        if kind == "number":
            forms += [f"CASE WHEN {b} <> 0 THEN {a} % {b} ELSE {c} END"] * 2
        return self.pick(forms)

    def test(self, depth):
        if depth and self.between(0, 2):
            parts = [self.test(depth - 1) for _ in range(self.between(2, 4))]
            return self.pick(["", "NOT "]) + "(" + self.pick([" AND ", " OR "]).join(parts) + ")"
        kind = self.pick(["number", "number", "money", "text"])
        a, b = self.value(kind, depth), self.leaf(kind)
        literals = [f"'{word}'" for word in WORDS] if kind == "text" else ["0", "1", "-3", "7", "500", "100000"]
        listed = ", ".join(self.pick([*literals, "NULL"]) for _ in range(self.between(1, 7)))
        forms = [
            f"{a} {self.pick(['=', '<>', '<', '<=', '>', '>=', 'IS DISTINCT FROM'])} {b}",
            f"{b} {self.pick(['=', '<', '>='])} {a}",
            f"{a} BETWEEN {self.leaf(kind)} AND {b}",
            f"{a} IN ({listed})",
            f"{a} IS {self.pick(['', 'NOT '])}NULL",
        ]
        return f"({self.pick(forms)})"


@pytest.mark.sanitized
@pytest.mark.parametrize("seed", range(6))
def test_random_expressions_agree_with_duckdb(miter, tmp_path, seed):
    generator = random.Random(seed)
    table, path = make_table(generator), tmp_path / "t.parquet"
    pq.write_table(table, path, use_dictionary=seed % 3 > 0, row_group_size=ROWS // 2)
    oracle = duckdb.connect()
    oracle.register("t", table)
    oracle.execute("PRAGMA disable_optimizer")
    expressions = Expressions(generator)
    for _ in range(8):
        items = [expressions.test(2), expressions.test(3), expressions.value("number", 3), expressions.value("text", 2)]
        money = f"CAST({expressions.value('money', 2)} AS DECIMAL(20, 2))"
        items.append(f"{money} * {expressions.leaf('money')}")
        columns = ", ".join(f"CAST({item} AS STRING)" for item in items)
        query = f"SELECT {columns} FROM t WHERE id % 7 = 0 OR {expressions.test(2)} ORDER BY id"
        expected = [list(row) for row in oracle.execute(query).fetchall()]
        view = f"CREATE TEMP VIEW t USING parquet OPTIONS (path '{path}');"
        assert miter.rows(view + query, "--conf", f"miter.batchRows={generator.choice([61, 4096])}") == expected, query


def test_unused_dictionary_entries_cannot_fail(miter, tmp_path):
    path = tmp_path / "t.parquet"
    pq.write_table(pa.table({"id": range(ROWS), "text": ["12", "oops", "0", None] * (ROWS // 4)}), path)
    query = f"SELECT sum(24 div int(text)), count(coalesce(text, 'none')) FROM parquet.`{path}` WHERE id % 4 IN (0, 3)"
    assert miter.rows(query) == [[str(ROWS // 2), str(ROWS // 2)]]
