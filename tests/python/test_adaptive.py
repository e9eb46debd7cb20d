"""Each decision taken at run time shows in EXPLAIN ANALYZE, and leaves DuckDB's answer as it is."""

import os
import re
import subprocess
import time

import duckdb
import pytest

TABLES = {
    "facts": "SELECT i AS id, (hash(i % 120000) >> 1)::BIGINT AS k, i % 7 AS v FROM range(400000) t(i)",
    "dims": "SELECT (hash(i) >> 1)::BIGINT AS k, i % 10 AS g, 'label number ' || i AS label FROM range(100000) t(i)",
    "hot": """SELECT i AS id, CASE WHEN i % 50 = 1 THEN NULL WHEN i % 2 = 0 THEN (hash(5) >> 1)::BIGINT
        ELSE (hash(i % 130000) >> 1)::BIGINT END AS k, i % 7 AS v FROM range(400000) t(i)""",
    "ratings": "SELECT DISTINCT (hash(i) % 300)::INT AS who, (hash(-i) % 900)::INT AS item FROM range(40000) t(i)",
    "heads": "SELECT i * 1000003 AS k, i % 5 AS g FROM range(300000) t(i)",
    "items": "SELECT (i * 2 // 3 - 9) * 1000003 AS k, i % 7 AS v FROM range(600000) t(i)",
    "jumbled": "SELECT (i // 2 - i // 2 % 5000 + i * 7919 % 5000) * 1000003 AS k, i % 7 AS v FROM range(600000) t(i)",
}
JOIN_TYPES = ["INNER", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI"]
SMALL_SKEW = {"spark.sql.adaptive.skewJoin.skewedPartitionThresholdInBytes": "100k"}


class Engines:
    def __init__(self, miter, folder):
        self.miter = miter
        self.duck = duckdb.connect()
        self.views = ""
        for name, query in TABLES.items():
            path = folder / f"{name}.parquet"
            self.duck.execute(f"COPY ({query}) TO '{path}' (ROW_GROUP_SIZE 20000)")
            self.duck.execute(f"CREATE VIEW {name} AS FROM '{path}'")
            self.views += f"CREATE TEMP VIEW {name} USING parquet OPTIONS (path '{path}');"

    def check(self, sql, settings=None, *arguments):
        """Compares the rows, and returns the final and the initial plan."""
        arguments = ["--threads", 2, *arguments]
        for key, value in (settings or {}).items():
            arguments += ["--conf", f"{key}={value}"]
        expected = [[None if cell is None else str(cell) for cell in row] for row in self.duck.execute(sql).fetchall()]
        assert sorted(self.miter.rows(self.views + sql, *arguments), key=str) == sorted(expected, key=str)
        done = self.miter.run("sql", *arguments, "-e", f"{self.views} EXPLAIN ANALYZE {sql}")
        assert done.returncode == 0, done.stderr
        return done.stdout.split("== Final Plan ==")[1].split("== Initial Plan ==")


@pytest.fixture(scope="module")
def engines(miter, tmp_path_factory):
    return Engines(miter, tmp_path_factory.mktemp("adaptive"))


def joined(kind, left="facts", right="dims", hint=""):
    right_columns = "" if kind in ("SEMI", "ANTI") else ", count(r.k), sum(r.g)"
    return (
        f"SELECT {hint} count(*), count(l.k), sum(l.v){right_columns} FROM {left} l {kind} JOIN {right} r ON l.k = r.k"
    )


def test_small_partitions_are_coalesced(engines):
    sql = joined("INNER", hint="/*+ MERGE(r) */")
    final, initial = engines.check(sql, {"spark.sql.shuffle.partitions": 2000})
    assert "AQEShuffleRead coalesced" in final
    assert "Coalesced 2000 partitions" in final
    assert "AQEShuffleRead" not in initial
    final, _ = engines.check(sql, {"spark.sql.adaptive.coalescePartitions.enabled": "false"})
    assert "AQEShuffleRead" not in final


def test_advisory_size_sets_the_number_of_tasks(engines):
    def task_count(size):
        settings = {"spark.sql.adaptive.advisoryPartitionSizeInBytes": size, "spark.sql.shuffle.partitions": 512}
        final, _ = engines.check(joined("INNER", hint="/*+ SHUFFLE_HASH(r) */"), settings)
        return int(re.search(r"into (\d+) tasks", final)[1])

    assert task_count("100k") > 10 * task_count("4m")


# No estimate foresees how few rows this keeps.
FEW_DIMS = "(SELECT max(k) AS k, max(g) AS g FROM dims GROUP BY label HAVING max(label) LIKE '%7777%')"


def test_sort_merge_switches_to_broadcast(engines):
    settings = {"spark.sql.join.preferSortMergeJoin": "true", "spark.sql.autoBroadcastJoinThreshold": "1k"}
    final, initial = engines.check(joined("INNER", right=FEW_DIMS), settings)
    assert "SortMergeJoin" in initial
    assert "BroadcastHashJoin" in final
    assert "Switched to a broadcast join" in final
    assert "Exchange hashpartitioning" not in final
    final, _ = engines.check(joined("INNER", right=FEW_DIMS), settings | {"spark.sql.adaptive.enabled": "false"})
    assert "SortMergeJoin" in final


@pytest.mark.parametrize("kind", JOIN_TYPES)
def test_broadcast_side_that_is_too_large_is_partitioned(engines, kind):
    final, initial = engines.check(joined(kind, hint="/*+ BROADCAST(r) */"), {}, "--memory", "6MB")
    assert "BroadcastHashJoin" in initial
    assert "ShuffledHashJoin" in final
    assert "Switched to a partitioned join" in final


def test_bad_estimate_plans_the_rest_again(engines):
    many = "(SELECT explode(sequence(0, 299999)) AS id)"
    sql = "SELECT count(*), sum(d.g) FROM {} m JOIN facts f ON m.id = f.id JOIN dims d ON f.k = d.k"
    expected = engines.duck.execute(sql.format("(SELECT unnest(range(300000)) AS id)")).fetchall()
    assert engines.miter.rows(engines.views + sql.format(many)) == [[str(cell) for cell in expected[0]]]
    plan = engines.miter.run("sql", "-e", f"{engines.views} EXPLAIN ANALYZE {sql.format(many)}").stdout
    assert "Planned the remaining joins again" in plan
    assert "QueryStage" in plan


@pytest.mark.sanitized
@pytest.mark.parametrize("hint", ["MERGE(r)", "SHUFFLE_HASH(r)", "SHUFFLE_HASH(l)"])
@pytest.mark.parametrize("kind", JOIN_TYPES)
def test_skewed_partition_is_split(engines, kind, hint):
    final, _ = engines.check(joined(kind, left="hot", hint=f"/*+ {hint} */"), SMALL_SKEW)
    assert "(skew=true)" in final
    assert re.search("AQEShuffleRead (coalesced and )?skewed", final)


def test_skew_settings_and_hint(engines):
    off = SMALL_SKEW | {"spark.sql.adaptive.skewJoin.enabled": "false"}
    high = {"spark.sql.adaptive.skewJoin.skewedPartitionThresholdInBytes": "256m"}
    steep = SMALL_SKEW | {"spark.sql.adaptive.skewJoin.skewedPartitionFactor": 1000}
    for settings in (off, high, steep):
        assert "skew" not in engines.check(joined("LEFT", left="hot", hint="/*+ MERGE(r) */"), settings)[0]
    for hint in ("SKEW", "SKEW(l)", "SKEW('l', 'k')", "SKEW('l', 'k', (1, 2))"):
        assert "(skew=true)" in engines.check(joined("LEFT", left="hot", hint=f"/*+ MERGE(r), {hint} */"), high)[0]


@pytest.mark.parametrize("hint", ["", "/*+ MERGE(r) */"])
def test_key_that_is_hot_on_both_sides_is_cut_into_tiles(engines, hint):
    left, right = "(SELECT * FROM hot WHERE id < 10000)", "(SELECT k, v AS g FROM hot WHERE id >= 390000)"
    final, _ = engines.check(joined("FULL", left, right, hint))
    assert "tiles for all threads" in final


def test_null_keys_stay_out_of_the_exchange(engines):
    mostly_null = "(SELECT CASE WHEN v = 0 THEN k END AS k, v FROM facts)"
    final, _ = engines.check(joined("LEFT", left=mostly_null, hint="/*+ MERGE(r) */"), SMALL_SKEW)
    assert "skew" not in final


def scanned_rows(plan, table):
    return int(re.search(rf"FileScan .*{table}.*{{rows=(\d+)", plan)[1])


def test_runtime_filter_passes_through_an_aggregate_and_a_join(engines):
    sql = """SELECT count(*), sum(n) FROM (SELECT f.k, count(*) AS n
        FROM facts f LEFT JOIN hot h ON f.id = h.id GROUP BY f.k) a
        JOIN dims d ON a.k = d.k WHERE d.label LIKE '%777%'"""
    final, _ = engines.check(sql)
    assert "as a runtime filter" in final
    assert scanned_rows(final, "facts") < 10000
    final, _ = engines.check(sql, {"miter.runtimeFilters.enabled": "false"})
    assert scanned_rows(final, "facts") == 400000


def test_runtime_filter_spares_a_kept_side_and_a_limit(engines):
    few = "(SELECT * FROM dims WHERE label LIKE '%777%')"
    assert scanned_rows(engines.check(joined("LEFT", right=few))[0], "facts") == 400000
    engines.check(joined("INNER", left="(SELECT * FROM facts ORDER BY id LIMIT 50000)", right=few))


@pytest.mark.sanitized
@pytest.mark.parametrize("kind", ["INNER", "LEFT"])
@pytest.mark.parametrize("key", ["id * 7919 % 100003", "id * 7919 * 1000003"])
def test_one_small_column_rides_in_the_index(engines, kind, key):
    dims = f"(SELECT {key} AS k, CAST(id % 11 - 5 AS INT) AS g FROM hot WHERE id < 100000)"
    facts = f"(SELECT {key.replace('id', '(id % 110000)')} AS k, v FROM facts)"
    engines.check(f"SELECT count(*), count(r.g), sum(r.g * l.v) FROM {facts} l {kind} JOIN {dims} r ON l.k = r.k")


def test_large_band_join_is_partitioned(engines):
    def side(step):
        return f"(SELECT id % 900 AS k, id * {step} % 1000003 AS t, id FROM range(400000) r(id))"

    sql = f"SELECT count(*), sum(a.id - b.id) FROM {side(7)} a FULL JOIN {side(11)} b ON a.k = b.k"
    final, _ = engines.check(sql + " AND a.t BETWEEN b.t AND b.t + 2000")
    assert "RangeJoin" in final
    assert "Partitioned the band join" in final


def test_band_gets_a_range_join(engines):
    sql = """SELECT count(*), sum(b.id) FROM facts a JOIN hot b ON a.v = b.v AND a.id BETWEEN b.id - 20 AND b.id + 15
        WHERE a.id < 9000 AND b.id < 6000"""
    final, initial = engines.check(sql)
    assert "RangeJoin" in final
    assert "RangeJoin" in initial


@pytest.mark.sanitized
@pytest.mark.parametrize("left", ["items", "jumbled"])
@pytest.mark.parametrize("kind", JOIN_TYPES)
def test_ordered_files_are_merged_without_exchange(engines, kind, left):
    final, _ = engines.check(joined(kind, left, "heads"))
    assert "SortMergeJoin" in final
    assert "Exchange" not in final


@pytest.mark.sanitized
def test_many_to_many_join_is_clustered_for_its_aggregate(engines):
    sql = """SELECT count(*), sum(n), max(n), sum(x * n + y) FROM (SELECT a.item AS x, b.item AS y, count(*) AS n
        FROM ratings a JOIN ratings b ON a.who = b.who AND a.item < b.item GROUP BY a.item, b.item) p"""
    final, _ = engines.check(sql)
    assert "finishes each value's groups early" in final


def test_repartition_is_done_only_when_observed(engines):
    final, _ = engines.check("SELECT sum(v) FROM (SELECT /*+ REPARTITION(2000) */ v FROM facts) t")
    assert "Exchange" not in final or "skipped" in final
    numbered = "SELECT spark_partition_id() AS p FROM (SELECT /*+ REPARTITION(4) */ * FROM range(100))"
    sql = f"SELECT p, count(*) FROM ({numbered}) GROUP BY p"
    assert sorted(engines.miter.rows(sql)) == [[str(partition), "25"] for partition in range(4)]


@pytest.mark.sanitized
@pytest.mark.parametrize("kind", JOIN_TYPES)
def test_one_key_larger_than_memory(engines, kind):
    final, _ = engines.check(joined(kind, left="hot", hint="/*+ SHUFFLE_HASH(l) */"), {}, "--memory", "4MB")
    assert "a chunk at a time" in final
    assert "spilled=" in final


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(*), sum(n), max(n) FROM (SELECT id - id % 2, count(*) AS n FROM hot GROUP BY 1, k) t",
        "SELECT count(*), sum(n), max(n) FROM (SELECT k, count(DISTINCT id) AS n FROM hot GROUP BY k) t",
        "SELECT count(*) FROM (SELECT DISTINCT id, k FROM hot) t",
        "SELECT id FROM hot ORDER BY k NULLS FIRST, id OFFSET 399990",
    ],
)
def test_other_breakers_spill_with_a_hot_key(engines, sql):
    final, _ = engines.check(sql, {}, "--memory", "4MB")
    assert "spilled=" in final


SPILLING = "SELECT count(*) FROM range({0}) a JOIN range({0}) b ON a.id * 7919 = b.id * 7919"


def test_spill_files_are_gone_after_a_kill(miter, tmp_path):
    command = [
        miter.path,
        "sql",
        "--memory",
        "20MB",
        "--conf",
        f"spark.local.dir={tmp_path}",
        "-e",
        SPILLING.format(10**9),
    ]
    with subprocess.Popen(command) as process:
        descriptors = f"/proc/{process.pid}/fd"
        while not any(str(tmp_path) in os.path.realpath(f"{descriptors}/{name}") for name in os.listdir(descriptors)):
            assert process.poll() is None
            time.sleep(0.01)
        assert not list(tmp_path.iterdir())
        process.kill()
    assert not list(tmp_path.iterdir())


def test_full_disk_is_a_clear_error(miter, tmp_path):
    arguments = ["sql", "--memory", "20MB", "--conf", f"spark.local.dir={tmp_path}", "-e", SPILLING.format(10**7)]
    done = miter.run(*arguments, launcher=["prlimit", f"--fsize={1 << 20}"])
    assert done.returncode == 1
    assert f"[FAILED_TO_SPILL] Cannot write temporary data to {tmp_path}" in done.stderr
