"""Past each limit of docs/limits.md a statement is refused, and below it the statement runs, on a small allowance of
memory and processor time. The server's limits are in test_server.py, and `python -m bench.sizes` gives the times."""

import os
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bench.shapes import KEYS, SHAPES, each, nest

# The pool maps a gigabyte at a time, so this leaves it one. A cost that doubles or squares would pass both by far.
ALLOWANCE = ["prlimit", "--as=2000000000", "--cpu=30"]
TOO_LONG, TOO_COMPLEX = "FAILED_TO_PARSE_TOO_COMPLEX", "QUERY_TOO_COMPLEX"


def ctes(form, count):
    steps = each(f"t{{1}} AS ({form})", range(count))
    return f"WITH t0 AS (SELECT id FROM range(1)), {steps} SELECT * FROM t{count}"


def views(count):
    steps = each("CREATE TEMP VIEW v{1} AS SELECT * FROM v{0};", range(count), "")
    return f"CREATE TEMP VIEW v0 AS SELECT 1; {steps} SELECT * FROM v{count}"


def grouped(sets, keys):
    return f"SELECT 1 FROM range(1) GROUP BY {sets}({each('id + {0}', range(keys))})"


def far_correlation(levels):
    test = nest("true", "n NOT IN (SELECT n FROM k t{1} WHERE t{1}.id = t0.id AND {0})", levels)
    return f"{KEYS} SELECT count(*) FROM k t0 WHERE {test}"


REFUSED = {
    "statement bytes": (lambda: "SELECT 1" + " " * (128 << 20) + "+ 1", TOO_LONG, "128 MB"),
    "statement tokens": (lambda: "SELECT 1 IN (" + "1," * 5_000_000 + "1)", TOO_LONG, "10000000"),
    "brackets": (lambda: "SELECT " + "(" * 1001 + "1" + ")" * 1001, TOO_LONG, "nested"),
    "subqueries": (lambda: nest("SELECT 1", "SELECT * FROM ({0})", 1001), TOO_LONG, "nested"),
    "operator chain": (lambda: "SELECT " + "id + " * 400_000 + "1 FROM range(1)", TOO_LONG, "nested"),
    "views": (lambda: views(101), "VIEW_EXCEED_MAX_NESTED_DEPTH", "100"),
    "ctes": (lambda: ctes("SELECT id FROM t{0}", 10_000), TOO_COMPLEX, "10000 CTEs"),
    "doubling ctes": (lambda: ctes("SELECT id FROM t{0} a JOIN t{0} b USING (id)", 40), TOO_COMPLEX, "200000"),
    "doubling between": (lambda: f"SELECT {nest('1', 'int({0} BETWEEN 0 AND 5)', 40)}", TOO_COMPLEX, "500000"),
    "doubling case": (lambda: f"SELECT {nest('1', 'CASE {0} WHEN 1 THEN 1 WHEN 2 THEN 2 END', 40)}", TOO_COMPLEX, ""),
    "doubling subqueries": (lambda: far_correlation(30), TOO_COMPLEX, "copies"),
    "columns": (lambda: "SELECT " + "1, " * 100_000 + "1", TOO_COMPLEX, "100000 columns"),
    "doubling columns": (lambda: nest("SELECT 1", "SELECT *, * FROM ({0})", 40), TOO_COMPLEX, "100000 columns"),
    "doubling fields": (lambda: nest("SELECT 1 a", "SELECT struct(a, a) a FROM ({0})", 40), TOO_COMPLEX, "fields"),
    "grouping sets": (lambda: grouped("CUBE", 13), "GROUPING_SIZE_LIMIT_EXCEEDED", ""),
    "grouping keys": (lambda: grouped("ROLLUP", 65), "GROUPING_SIZE_LIMIT_EXCEEDED", ""),
    "string": (lambda: "SELECT repeat('ab', 1073741824)", "EXCEED_LIMIT_LENGTH", "2147483647"),
    "array": (lambda: "SELECT sequence(1, 3000000000)", "COLLECTION_SIZE_LIMIT_EXCEEDED", "2147483632"),
    "group": (lambda: "SELECT size(collect_list(id)) FROM range(1000000000)", "UNABLE_TO_ACQUIRE", "collect_list"),
}


@pytest.fixture
def run(miter, tmp_path):
    def run(sql):
        (tmp_path / "script.sql").write_text(sql)
        command = [*ALLOWANCE, miter.path, "sql", "--format", "csv", "--memory", "200m", "--threads", "2"]
        return subprocess.run([*command, "-f", "script.sql"], cwd=tmp_path, capture_output=True, text=True)

    return run


def row_of(done):
    assert done.returncode == 0, done.stderr[:500]
    (row,) = done.stdout.splitlines()[1:]
    return list(map(int, row.split(",")))


@pytest.mark.parametrize("limit", REFUSED)
def test_refuses_past_the_limit(run, limit):
    make_sql, error_class, cause = REFUSED[limit]
    done = run(make_sql())
    assert done.returncode == 1
    assert done.stderr.startswith(f"[{error_class}") and cause in done.stderr.partition("\n")[0]


@pytest.mark.parametrize("name", sorted(set(SHAPES) - {"many_files"}))
def test_runs_a_large_statement(run, name):
    shape, size = SHAPES[name]
    sql, expected = shape(size)
    assert row_of(run(sql)) == expected


@pytest.mark.sanitized
@pytest.mark.parametrize(
    "setting", ["miter.test.serialize=true", "miter.test.cluster=true", "miter.optimizer.rules.enabled=false"]
)
@pytest.mark.parametrize("name", [name for name in SHAPES if name.startswith(("nested", "stacked"))])
def test_nested_subqueries_in_other_modes(miter, tmp_path, name, setting):
    sql, expected = SHAPES[name][0](15)
    assert row_of(miter.run("sql", "--format", "csv", "--conf", setting, input=sql, cwd=tmp_path)) == expected


def test_runs_at_the_limits(run):
    assert row_of(run("SELECT " + "1, " * 99_999 + "1")) == [1] * 100_000
    assert row_of(run(views(99))) == [1]
    assert row_of(run("SELECT count(*) FROM " + each("range(1) t{0}", range(1000)))) == [1]


def test_long_arrays_are_built_a_few_rows_at_a_time(run):
    """A whole batch of them would take 1.3 GB."""
    assert row_of(run("SELECT sum(size(sequence(1, 40000 + id))) FROM range(4096)")) == [sum(range(40000, 44096))]
    assert row_of(run("SELECT count(*) FROM range(4096) WHERE array_max(array_repeat(id, 40000)) > 5")) == [4090]


def test_reads_100000_files(run, tmp_path):
    for folder in range(100):
        first = tmp_path / f"t/p={folder}/0.parquet"
        first.parent.mkdir(parents=True)
        pq.write_table(pa.table({"x": [folder, 1]}), first)
        for number in range(1, 1000):
            os.link(first, first.with_name(f"{number}.parquet"))
    assert row_of(run("SELECT count(*), sum(x), sum(p) FROM parquet.`t`")) == [200_000, 5_050_000, 9_900_000]
