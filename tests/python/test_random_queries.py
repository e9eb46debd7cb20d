"""Random queries give DuckDB's rows under every join strategy and with each optimizer layer off.

MITER_SEEDS=first:count runs other seeds than the usual ones.
"""

import csv
import io
import os
from collections import Counter
from decimal import Decimal, InvalidOperation

import duckdb
import pyarrow.parquet as pq
import pytest
from random_queries import in_dialect, make_query, make_tables

FIRST_SEED, SEED_COUNT = map(int, os.environ.get("MITER_SEEDS", "0:4").split(":"))
QUERIES_PER_SEED = 250
MODES = {
    "default": [],
    "broadcast": ["miter.join.strategy=broadcast"],
    "merge": ["miter.join.strategy=merge"],
    "shuffle_hash": ["miter.join.strategy=shuffle_hash", "miter.batchRows=3"],
    "nested_loop": ["miter.join.strategy=nested_loop"],
    "no_rules": ["miter.optimizer.rules.enabled=false"],
    "no_cost": ["spark.sql.cbo.enabled=false", "spark.sql.adaptive.enabled=false"],
}
NULL = "\\N"


def normal(cell):
    """The same for both engines' spellings of a value. Which of -0.0 and 0.0 stands for a group is left open."""
    try:
        number = Decimal(NULL if cell is None else str(cell))
    except InvalidOperation:
        return NULL if cell is None else cell
    return "NaN" if number.is_nan() else number


def bag(rows):
    return Counter(tuple(map(normal, row)) for row in rows)


@pytest.fixture(scope="module", params=range(FIRST_SEED, FIRST_SEED + SEED_COUNT))
def workload(request, tmp_path_factory):
    """The statements that make the views, and each query with DuckDB's rows."""
    folder = tmp_path_factory.mktemp("tables")
    oracle = duckdb.connect(config={"threads": 1})
    # Its plain plans are the ones to trust.
    oracle.execute("PRAGMA disable_optimizer")
    views = ""
    for name, table in make_tables(request.param).items():
        pq.write_table(table, folder / name, row_group_size=5)
        oracle.from_arrow(table).create(name)
        views += f"CREATE TEMP VIEW {name} USING parquet OPTIONS (path '{folder / name}');\n"
    cases = []
    for number in range(QUERIES_PER_SEED):
        query = make_query(request.param * QUERIES_PER_SEED + number)
        try:
            cases.append((in_dialect(query, "miter"), bag(oracle.execute(in_dialect(query, "duckdb")).fetchall())))
        except (duckdb.NotImplementedException, duckdb.BinderException):
            continue
    assert len(cases) > 0.9 * QUERIES_PER_SEED
    return views, cases


def answers(miter, views, queries, settings):
    """Each query's rows, or its error. One process runs them all, and another takes over after an error."""
    results = []
    flags = [flag for setting in settings for flag in ("--conf", setting)]
    while len(results) < len(queries):
        script = views + "".join(f"{query};\nSELECT 'end' AS end_of_rows;\n" for query in queries[len(results) :])
        done = miter.run("sql", "--format", "csv", "--null", NULL, *flags, input=script)
        results += [
            bag(list(csv.reader(io.StringIO(text)))[1:]) for text in done.stdout.split("end_of_rows\nend\n")[:-1]
        ]
        if done.returncode:
            results.append(f"exit status {done.returncode}: {done.stderr}")
    return results


@pytest.mark.parametrize("mode", [pytest.param("default", marks=pytest.mark.sanitized), *list(MODES)[1:]])
def test_gives_duckdb_rows(miter, workload, mode):
    views, cases = workload
    results = answers(miter, views, [query for query, _ in cases], MODES[mode])
    wrong = [(query, rows, got) for (query, rows), got in zip(cases, results, strict=True) if got != rows]
    if wrong:
        query, rows, got = min(wrong, key=lambda case: len(case[0]))
        pytest.fail(f"{len(wrong)} differ. The shortest:\n{views}{query}\nDuckDB: {rows}\nmiter: {got}", pytrace=False)
