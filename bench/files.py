"""Reading CSV and writing Parquet, on TPC-H's lineitem table."""

from pathlib import Path

import duckdb

from bench import tpch
from bench.workload import Output, Query, Source, generated

SUMMARY = (
    "SELECT l_returnflag, count(*) AS n, sum(CAST(l_orderkey AS BIGINT)) AS order_keys, avg(l_extendedprice) AS price,"
    " max(l_shipdate) AS shipped, max(l_comment) AS remark FROM {} GROUP BY l_returnflag"
)
OUTPUTS = {
    "write_parquet": Output(SUMMARY.format("written")),
    "write_partitions": Output(SUMMARY.format("written"), partition_by="l_linenumber"),
}
QUERY_NAMES = ("read_csv", *OUTPUTS)


def load(name: str, data: Path, scale: float, seed: int) -> Query:
    (lineitem,) = tpch.load("q1", data, scale, seed).sources
    if name in OUTPUTS:
        return Query(name, "SELECT * FROM lineitem", (lineitem,), output=OUTPUTS[name])

    def generate(folder: Path) -> None:
        duckdb.read_parquet(str(lineitem.path)).write_csv(str(folder / "lineitem.csv"))

    folder = generated(data / f"csv-{scale:g}", generate)
    return Query(name, SUMMARY.format("lineitem"), (Source("lineitem", folder / "lineitem.csv"),))
