"""What INSERT and CREATE TABLE leave on the disk, as other engines read it."""

import os
import shutil

import duckdb
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

pytestmark = pytest.mark.sanitized


def data_files(folder):
    return sorted(folder.rglob("part-*"))


def test_other_engines_read_a_partitioned_table(space):
    space.text(
        "CREATE DATABASE db; CREATE TABLE db.t USING parquet PARTITIONED BY (d, s) AS"
        " SELECT DATE'2024-01-02' AS d, s, v FROM VALUES ('12:30', 1), ('a/b é', 2), (NULL, 3) AS t(s, v)"
    )
    root = space / "spark-warehouse/db.db/t"
    assert sorted(path.name for path in root.iterdir()) == ["_SUCCESS", "d=2024-01-02"]
    assert [path.parent.name for path in data_files(root)] == ["s=12%3A30", "s=__HIVE_DEFAULT_PARTITION__", "s=a%2Fb é"]
    assert all(path.name.endswith(".c000.snappy.parquet") for path in data_files(root))
    expected = [(1, "12:30"), (2, "a/b é"), (3, None)]
    assert duckdb.sql(f"SELECT v, s FROM '{root}/*/*/*.parquet' ORDER BY v").fetchall() == expected
    table = ds.dataset(root, partitioning="hive").to_table().sort_by("v")
    assert [(row["v"], row["s"]) for row in table.to_pylist()] == expected


def test_string_partitions_keep_their_text_when_read_by_path(space):
    space.text("CREATE TABLE t USING parquet PARTITIONED BY (p) AS SELECT 1 AS v, '007' AS p")
    assert space.rows("SELECT p FROM parquet.`spark-warehouse/t`") == [("007",)]


@pytest.mark.parametrize(("codec", "name"), [("zstd", "ZSTD"), ("gzip", "GZIP"), ("none", "UNCOMPRESSED")])
def test_codec_and_rows_per_file(space, codec, name):
    options = f"compression '{codec}', maxRecordsPerFile 4"
    space.text(f"INSERT OVERWRITE DIRECTORY 'o' USING parquet OPTIONS ({options}) SELECT * FROM range(10)")
    footers = [pq.read_metadata(path) for path in data_files(space / "o")]
    assert [footer.num_rows for footer in footers] == [4, 4, 2]
    assert footers[0].row_group(0).column(0).compression == name


def test_no_rows_still_give_a_schema(space):
    space.text("INSERT OVERWRITE DIRECTORY 'o' USING parquet SELECT id FROM range(0)")
    assert space.table("SELECT * FROM parquet.`o`") == [("id",)]


def test_overwrite_of_its_own_input_and_failed_overwrite(space):
    space.parquet("d/x.parquet", v=[0, 1, 2])
    space.text("INSERT OVERWRITE DIRECTORY 'd' USING parquet SELECT v * 2 AS v FROM parquet.`d`")
    before = sorted((space / "d").iterdir())
    assert "DIVIDE_BY_ZERO" in space.error("INSERT OVERWRITE DIRECTORY 'd' USING parquet SELECT 1 / v FROM parquet.`d`")
    assert sorted((space / "d").iterdir()) == before
    assert space.rows("SELECT * FROM parquet.`d`") == [("0",), ("2",), ("4",)]
    assert "current folder" in space.error("INSERT OVERWRITE DIRECTORY '.' USING parquet SELECT 1")


def test_overwrite_matches_folders_by_value(space):
    space.parquet("d/hour=01/x.parquet", v=[1])
    space.parquet("d/hour=02/x.parquet", v=[2])
    space.text("CREATE TABLE t USING parquet LOCATION 'd'; INSERT OVERWRITE t PARTITION (hour = 1) VALUES (10)")
    space.text("SET spark.sql.sources.partitionOverwriteMode = dynamic; INSERT OVERWRITE t VALUES (20, 2)")
    assert space.rows("SELECT * FROM t") == [("10", "1"), ("20", "2")]


def test_external_table_follows_its_folder_and_keeps_its_files(space):
    space.parquet("d/p=1/x.parquet", v=[1])
    space.parquet("d/p=2/x.parquet", v=[2])
    space.text("CREATE TABLE t USING parquet LOCATION 'd'; ALTER TABLE t DROP PARTITION (p = 2)")
    space.parquet("d/p=3/x.parquet", v=[3])
    shutil.rmtree(space / "d/p=1")
    assert space.rows("SELECT v FROM t") == [("3",)]
    assert space.rows("SHOW PARTITIONS t") == [("p=3",)]
    assert space.rows("MSCK REPAIR TABLE t; SELECT v FROM t") == [("2",), ("3",)]
    space.text("DROP TABLE t")
    assert space.rows("SELECT v FROM parquet.`d`") == [("2",), ("3",)]


def test_managed_table_never_takes_over_foreign_files(space):
    space.parquet("spark-warehouse/t/x.parquet", v=[1])
    assert "LOCATION_ALREADY_EXISTS" in space.error("CREATE TABLE t USING parquet AS SELECT 2 AS v")
    space.write("spark-warehouse/t/_miter_unclaimed", "")
    assert space.rows("CREATE TABLE t USING parquet AS SELECT 2 AS v; SELECT * FROM t") == [("2",)]
    space.text("DROP TABLE t")
    assert not (space / "spark-warehouse/t").exists()


def test_queries_make_no_warehouse(space):
    assert space.rows("SHOW TABLES") == []
    assert "TABLE_OR_VIEW_NOT_FOUND" in space.error("SELECT * FROM t")
    assert list(space.folder.iterdir()) == []


def test_hive_metastore_is_refused(space):
    assert "Hive metastore" in space.error("SELECT 1", "--conf", "hive.metastore.uris=thrift://localhost:9083")


def test_cached_table_spills(space):
    sql = "CACHE TABLE c AS SELECT id, repeat('x', 100) || id AS s FROM range(1000000); SELECT count(*), max(s) FROM c"
    assert space.rows(sql, "--memory", "32MB") == [("1000000", "x" * 100 + "999999")]


SHUFFLED = "SELECT id * 7919 % 100003 % 5000 AS k, id % 97 AS v FROM range(100000)"


@pytest.mark.parametrize("order", ["k", "v"])
def test_distribute_by_keeps_keys_together_and_files_sorted(space, order):
    space.text(
        "INSERT OVERWRITE DIRECTORY 'o' USING parquet"
        f" SELECT /*+ REPARTITION(5, k) */ * FROM ({SHUFFLED}) SORT BY {order}"
    )
    tables = [pq.read_table(path).to_pydict() for path in data_files(space / "o")]
    assert len(tables) == 5
    assert sum(len(table["k"]) for table in tables) == 100000
    assert sum(len(set(table["k"])) for table in tables) == 5000
    assert all(table[order] == sorted(table[order]) for table in tables)


def test_order_by_holds_across_files(space):
    space.text(
        "INSERT OVERWRITE DIRECTORY 'o' USING parquet SELECT id + 1 AS v FROM range(3000000) ORDER BY -id",
        "--threads",
        "3",
    )
    files = data_files(space / "o")
    assert len(files) > 1
    assert [v for path in files for v in pq.read_table(path)["v"].to_pylist()] == list(range(3000000, 0, -1))


def test_reset_keeps_the_current_database(space):
    assert space.rows("CREATE DATABASE db; USE db; RESET; SELECT current_database()") == [("db",)]


def test_a_reader_that_may_not_write_sees_a_crashed_commit_whole(space):
    # Root ignores permissions unless it gives that right up.
    without_write_access = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    space.parquet("t/k=1/old.parquet", v=[1])
    space.parquet("t/k=2/kept.parquet", v=[2])
    space.parquet("t/k=2/moved.parquet", v=[4])
    space.parquet("t/.miter-staging-x/.1", v=[8])
    steps = ["A0 k=2/moved.parquet", "A1 k=3/new.parquet", "F k=1/old.parquet", "D k=1"]
    space.write("t/_miter_commit", "\0".join(["miter commit 1", ".miter-staging-x", *steps, "end", ""]))
    folders = [space / "t", *(path for path in (space / "t").iterdir() if path.is_dir())]
    for folder in folders:
        folder.chmod(0o555)
    sql = "SELECT k, sum(v) FROM parquet.`t` GROUP BY k ORDER BY k"
    assert space.rows(sql, launcher=without_write_access) == [("2", "6"), ("3", "8")]
    assert space.rows("SELECT count(*) FROM parquet.`t/k=2`", launcher=without_write_access) == [("2",)]
    assert (space / "t/k=1/old.parquet").exists()
    for folder in folders:
        folder.chmod(0o755)
    assert space.rows(sql) == [("2", "6"), ("3", "8")]
    assert sorted(path.name for path in (space / "t").iterdir()) == ["k=2", "k=3"]
