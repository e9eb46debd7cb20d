"""Seeded group-bys and windows agree with DuckDB, on inputs shaped to reach every key mode and every way to finish."""

import math
import os
import subprocess

import duckdb
import pytest

MITER = os.environ.get("MITER", "build/miter")
ROWS = 300_000
SEED = 7
SMALL_MEMORY = ("--memory", "16MB")

# Each column is a function of the row number i and of r, s and t, which are random 63-bit numbers.
COLUMNS = {
    "id": "i",
    "few": "(r % 3)::INT",
    "dozens": "(s % 50 - 25)::SMALLINT",
    "dense": "(r % 20000 + 1000000)::INT",
    "holes": "CASE WHEN i > 50000 AND s % 9 = 0 THEN NULL ELSE r % 100 END",
    "widening": f"r % (1::BIGINT << (1 + i * 60 // {ROWS})) * (s % 2 * 2 - 1)",
    "sparse": "(hash(r % 5000) >> 1)::BIGINT * (r % 5000 % 2 * 2 - 1)",
    "sparse_too": "(hash(s % 7) >> 1)::BIGINT * (s % 7 % 2 * 2 - 1)",
    "sparse_null": "CASE WHEN i % 70000 = 69999 THEN NULL ELSE (hash(r % 900) >> 1)::BIGINT * (r % 2 * 2 - 1) END",
    "lone": "r * (s % 2 * 2 - 1)",
    "lone_too": "t",
    "hot": "CASE WHEN s % 2 = 0 THEN 42 ELSE r END",
    "runs": "i // 4 * 3",
    "long_runs": "i // 9000",
    "late_disorder": f"CASE WHEN i = {ROWS - 5} THEN 3000 ELSE i // 3 END",
    "swapped_halves": f"(i + {ROWS // 2}) % {ROWS} // 7",
    "cyclic": "i % 30011",
    "flag": "['A', 'N', 'R', NULL][1 + r % 4]",
    "word": "'word ' || s % 300",
    "address": "'someone.' || r % 200000 || '@example.org'",
    "fraction": "CASE s % 40 WHEN 0 THEN 'NaN'::DOUBLE WHEN 1 THEN NULL ELSE (r % 500) / 4 END",
    "wide": "((r % 1000)::DECIMAL(38, 0) * 100000000000000000000000)::DECIMAL(30, 0)",
    "x": "CASE WHEN t % 11 = 0 THEN NULL ELSE (t % 2001 - 1000)::INT END",
    "money": "((t % 1000000)::DECIMAL(12, 0) * 0.01)::DECIMAL(12, 2)",
    "huge": "(t::DECIMAL(19, 0) * (s % 2 * 2 - 1)::TINYINT)::DECIMAL(25, 0)",
    "y": "(t % 4096) / 8",
}
AGGREGATES = (
    "count(*), count(x), sum(x), avg(x), min(x), max(y), sum(money), sum(huge), sum(y), max(word), var_pop(x), "
    "sum(x) FILTER (WHERE few = 1), max_by(address, id)"
)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("aggregate") / "t.parquet"
    randoms = ", ".join(f"(hash(i, {SEED}, '{name}') >> 1)::BIGINT AS {name}" for name in "rst")
    columns = ", ".join(f'{sql} AS "{name}"' for name, sql in COLUMNS.items())
    rows = f"SELECT {columns} FROM (SELECT i, {randoms} FROM range({ROWS}) numbers(i)) ORDER BY i"
    duckdb.sql(f"COPY ({rows}) TO '{path}' (ROW_GROUP_SIZE 20480)")
    return path


def run_miter(table, sql, options=()):
    view = f"CREATE TEMP VIEW t USING parquet OPTIONS (path '{table}')"
    command = [MITER, "sql", "--format", "csv", "--null", "NULL", "--threads", "3", *options, "-e", f"{view}; {sql}"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def check(table, sql, options=(), reference=None):
    """Compares the rows inside DuckDB, which reads miter's output with the types of its own."""
    database = duckdb.connect()
    database.sql(f"CREATE VIEW t AS FROM '{table}'")
    expected = database.sql(reference or sql)
    types = {f"c{i}": str(kind) for i, kind in enumerate(expected.types)}
    database.sql(f"CREATE TABLE expected({', '.join(types)}) AS {reference or sql}")
    output = table.with_name("output.csv")
    output.write_text(run_miter(table, sql, options))
    database.sql(
        f"CREATE TABLE actual AS FROM read_csv('{output}', header = true, columns = {types}, nullstr = 'NULL')"
    )
    exact = ", ".join(name for name, kind in types.items() if kind != "DOUBLE")
    for one, other in ("actual", "expected"), ("expected", "actual"):
        assert (
            database.sql(f"SELECT {exact} FROM {one} EXCEPT ALL SELECT {exact} FROM {other} LIMIT 3").fetchall() == []
        )
    for name in (name for name, kind in types.items() if kind == "DOUBLE"):
        actual, wanted = (f"(SELECT {name} FROM {side} ORDER BY {exact}, {name})" for side in ("actual", "expected"))
        close = "a IS NOT DISTINCT FROM b OR coalesce(abs(a - b) <= 1e-7 * greatest(abs(b), 1), false)"
        wrong = f"FROM (FROM {actual} l(a) POSITIONAL JOIN {wanted} r(b)) WHERE NOT ({close}) LIMIT 3"
        assert database.sql(wrong).fetchall() == [], name


def check_groups(table, keys, options=()):
    """Compares the number of groups, and in full the early ones and a sixteenth of the rest."""
    groups = f"SELECT min(id) AS least, {keys}, {AGGREGATES} FROM t GROUP BY {keys}"
    counted = f"SELECT *, count(*) OVER () FROM ({groups})"
    check(table, f"SELECT * FROM ({counted}) WHERE least < 2000 OR least % 16 = 0", options)


KEYS = [
    "few", "few, flag", "dozens", "dense", "holes", "holes, dozens", "widening", "widening, few",
    "sparse", "sparse_null",
    "sparse, sparse_too", "sparse, few, flag", "lone", "lone, lone_too", "hot", "runs", "runs, flag", "few, runs",
    "long_runs", "long_runs, dense", "late_disorder", "swapped_halves", "cyclic", "flag", "word", "word, flag, dense",
    "address", "address, few", "fraction", "fraction, few", "wide", "wide, flag",
]  # fmt: skip


@pytest.mark.parametrize("keys", KEYS)
def test_group_by(table, keys):
    check_groups(table, keys)


@pytest.mark.sanitized
@pytest.mark.parametrize("keys", ["lone", "hot", "runs", "late_disorder", "address, few", "widening, flag"])
def test_group_by_in_little_memory(table, keys):
    check_groups(table, keys, SMALL_MEMORY)


@pytest.mark.parametrize("cpu", ["portable", "avx2"])
@pytest.mark.parametrize("keys", ["few, flag", "sparse", "runs"])
def test_every_instruction_set(table, keys, cpu, monkeypatch):
    monkeypatch.setenv("MITER_CPU", cpu)
    check_groups(table, keys)


@pytest.mark.parametrize("options", [("--threads", "8"), SMALL_MEMORY])
@pytest.mark.parametrize("keys", ["few > 5", "flag", "dense", "runs"])
def test_distinct_and_collecting(table, keys, options):
    shared = "count(DISTINCT lone), count(DISTINCT word), sum(DISTINCT x) FILTER (WHERE few = 0), sum(x), median(y)"
    check(
        table,
        f"SELECT {keys}, {shared}, first(lone), last(address), try_element_at(collect_list(x), 2) FROM t GROUP BY 1",
        options,
        f"SELECT {keys}, {shared}, arg_min(lone, id), arg_max(address, id), "
        "(list(x ORDER BY id) FILTER (x IS NOT NULL))[2] FROM t GROUP BY 1",
    )


@pytest.mark.sanitized
@pytest.mark.parametrize("item", ["dense % 700", "sparse_null", "word", "fraction"])
def test_groups_finished_under_a_self_join(table, item):
    ratings = f"WITH r AS (SELECT lone_too % 300 AS person, {item} AS item, x FROM t WHERE id % 20 = 19)"
    pairs = (
        "SELECT a.item AS i, b.item AS j, count(*) AS n, sum(a.x * b.x) AS s, count(DISTINCT b.x % 3) AS d "
        "FROM r a JOIN r b ON a.person = b.person GROUP BY 1, 2"
    )
    check(table, f"{ratings} SELECT i, n, count(*), count(DISTINCT j), sum(s), sum(d) FROM ({pairs}) GROUP BY 1, 2")


def test_without_keys(table):
    check(table, f"SELECT {AGGREGATES}, corr(x, y), covar_pop(x, y), stddev(money), count(DISTINCT address) FROM t")


@pytest.mark.parametrize(
    ("keys", "options", "note"),
    [
        ("few, flag", (), "in an array"),
        ("dense", (), "in an array"),
        ("sparse", (), "packed into one word"),
        ("sparse, sparse_too", (), "in an array"),
        ("address", (), "by hashing"),
        ("runs", (), "needed no merging"),
        ("runs, flag", (), "needed no merging"),
        ("lone", SMALL_MEMORY, "skipped it"),
        ("address", SMALL_MEMORY, "partitions"),
    ],
)
def test_decisions_are_explained(table, keys, options, note):
    assert note in run_miter(table, f"EXPLAIN ANALYZE SELECT {keys}, sum(x) FROM t GROUP BY {keys}", options)


@pytest.mark.parametrize("key", ["flag", "word, few", "runs"])
@pytest.mark.parametrize("options", [(), SMALL_MEMORY])
def test_window_totals(table, key, options):
    sql = f"SELECT id, sum(x) OVER w, max(address) OVER w FROM t WINDOW w AS (PARTITION BY {key})"
    check(table, f"SELECT * FROM ({sql}) WHERE id % 31 = 0", options)


def test_percentiles_by_coded_strings(table):
    sql = "SELECT flag, word < 'word 2', median(y), {}(x, 0.03), {}(money::DOUBLE, 0.9) FROM t GROUP BY 1, 2"
    assert "key_code(flag" in run_miter(table, "EXPLAIN " + sql.format("percentile", "percentile"))
    check(table, sql.format("percentile", "percentile"), reference=sql.format("quantile_cont", "quantile_cont"))


@pytest.mark.parametrize("keys", ["address, flag", "address, word, few", "ROLLUP (flag, address)"])
def test_groups_by_coded_strings_of_a_joined_table(table, keys):
    facts = "(SELECT lone_too % 100000 AS k, x AS v FROM t)"
    sql = f"SELECT address, sum(v), stddev_pop(v) FROM {facts} f JOIN t ON k = id WHERE id < 100000 GROUP BY {keys}"
    assert "key_code(" in run_miter(table, f"EXPLAIN {sql}")
    check(table, sql)


@pytest.mark.parametrize("window", ["PARTITION BY flag ORDER BY x DESC NULLS LAST", "PARTITION BY dense ORDER BY y"])
@pytest.mark.parametrize("options", [(), SMALL_MEMORY])
def test_first_ranks(table, window, options):
    sql = f"SELECT * FROM (SELECT id, rank() OVER ({window}) AS r FROM t) WHERE r <= 2"
    check(table, sql, options)
    assert options or "ranks are not wanted" in run_miter(table, f"EXPLAIN ANALYZE {sql}")


def test_a_shared_aggregate_gives_way_to_a_strong_filter(table):
    totals = "SELECT dense, sum(money) AS s, sum(huge) AS h, count(DISTINCT x) AS n FROM t GROUP BY dense"
    use = "SELECT id, s, h, n FROM totals JOIN t USING (dense) WHERE id BETWEEN {} AND {}"
    sql = f"WITH totals AS ({totals}) {use.format(1, 9)} UNION ALL {use.format(50, 59)}"
    assert "Did not share" in run_miter(table, f"EXPLAIN ANALYZE {sql}")
    check(table, sql)


def test_a_total_that_fits_never_overflows(table):
    swings = f"CASE WHEN id < {ROWS // 2} THEN 1 ELSE -1 END"
    sums = f"sum({swings} * 9223372036854775807), sum(CAST({swings} || '{'0' * 37}' AS DECIMAL(38, 0)))"
    for options in (), ("--conf", "miter.test.spill=true"):
        rows = run_miter(table, f"SELECT DISTINCT {sums} FROM t GROUP BY id % 100", options)
        assert rows.splitlines()[1:] == ["0,0"]


def test_approximate_count_is_close(table):
    counts = [10, 900, 1500, 2200, 20000, ROWS]
    calls = ", ".join(f"approx_count_distinct(id % {count})" for count in counts)
    estimates = run_miter(table, f"SELECT {calls} FROM t").splitlines()[1].split(",")
    assert all(
        math.isclose(int(estimate), count, rel_tol=0.15) for estimate, count in zip(estimates, counts, strict=True)
    )


FRAMES = [
    "ORDER BY id",
    "ORDER BY holes NULLS FIRST",
    "ORDER BY id ROWS BETWEEN 2 PRECEDING AND CURRENT ROW",
    "ORDER BY lone ROWS BETWEEN 9000 PRECEDING AND 30 FOLLOWING",
    "ORDER BY id DESC ROWS BETWEEN 5 FOLLOWING AND UNBOUNDED FOLLOWING",
    "ORDER BY dense + x DESC NULLS LAST RANGE BETWEEN 10 PRECEDING AND 3 PRECEDING",
    "",
]
WINDOW_SHAPES = [("", ()), ("PARTITION BY dense", ()), ("PARTITION BY flag", SMALL_MEMORY), ("PARTITION BY hot", ())]


@pytest.mark.parametrize(("partition", "options"), WINDOW_SHAPES)
@pytest.mark.parametrize("frame", FRAMES)
def test_window_aggregates(table, partition, options, frame):
    calls = ", ".join(f"{call} OVER w" for call in ["count(x)", "sum(huge)", "min(x)", "max(word)", "avg(y)"])
    sql = f"SELECT id, {calls} FROM t WHERE id % 8 = 0 WINDOW w AS ({partition} {frame})"
    check(table, f"SELECT * FROM ({sql}) WHERE id % 7 = 0", options)


@pytest.mark.sanitized
@pytest.mark.parametrize(("partition", "options"), WINDOW_SHAPES)
def test_window_functions(table, partition, options):
    ranks = ", ".join(f"{name}() OVER tied" for name in ["rank", "dense_rank", "percent_rank", "cume_dist"])
    plain = f"id, {ranks}, row_number() OVER w, ntile(7) OVER w, lead(address, 5000, word) OVER w"
    plain += f", median(x) OVER ({partition})"
    rare = "CASE WHEN dense % 9000 = 0 THEN id END"
    skipping = ["lag(x, 2", f"lead({rare}, 1", f"last_value({rare}", "nth_value(x, 3"]
    windows = f"WINDOW tied AS ({partition} ORDER BY long_runs, few), w AS ({partition} ORDER BY lone)"
    ours, theirs = (
        f"SELECT {plain}, {', '.join(f'{call}{ending} OVER w' for call in skipping)} FROM t WHERE id < 60000 {windows}"
        for ending in (") IGNORE NULLS", " IGNORE NULLS)")
    )
    check(table, ours, options, theirs)


def test_a_filter_with_most_of_a_columns_few_keys_is_not_strong(table):
    totals = "SELECT dense, few, sum(money) AS s, count(DISTINCT x) AS n FROM t GROUP BY 1, 2"
    use = "SELECT count(*), sum(s), max(n) FROM totals JOIN (VALUES (0), ({})) kept(few) USING (few)"
    sql = f"WITH totals AS ({totals}) {use.format(1)} UNION ALL {use.format(2)}"
    assert "Reused the" in run_miter(table, f"EXPLAIN ANALYZE {sql}")
    check(table, sql)
