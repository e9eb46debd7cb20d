"""Group-bys, distinct counts and windows over one generated table."""

from pathlib import Path

import duckdb

from bench.workload import Query, Source, generated

ROWS_PER_SCALE = 3_000_000


def grouped(keys: str, value: str = "sum(amount)") -> str:
    groups = f"SELECT {keys}, {value} AS v, count(*) AS n FROM events GROUP BY {keys}"
    return f"SELECT count(*) AS group_count, max(v) AS v, max(n) AS n FROM ({groups}) g"


def windowed(call: str) -> str:
    return f"SELECT count(v) AS n, avg(v) AS v FROM (SELECT {call} AS v FROM events) w"


QUERIES = {
    "few_groups": grouped("region, kind"),
    "dense_keys": grouped("item"),
    "sparse_keys": grouped("account"),
    "unique_keys": grouped("token"),
    "ordered_keys": grouped("visit"),
    "string_keys": grouped("address"),
    "count_distinct": grouped("region", "count(DISTINCT account)"),
    "string_extremes": grouped("item", "max(address)"),
    "medians": grouped("region, kind", "median(price)"),
    "ranks": windowed("rank() OVER (PARTITION BY item ORDER BY price)"),
    "running_sum": windowed("sum(amount) OVER (PARTITION BY item ORDER BY id)"),
    "moving_average": windowed("avg(price) OVER (PARTITION BY kind ORDER BY id ROWS 100 PRECEDING)"),
    "partition_totals": windowed("sum(amount) OVER (PARTITION BY region)"),
}
QUERY_NAMES = tuple(QUERIES)


def load(name: str, data: Path, scale: float, seed: int) -> Query:
    rows = max(int(ROWS_PER_SCALE * scale), 1000)

    def generate(folder: Path) -> None:
        randoms = ", ".join(f"(hash(hash(id, {seed}), '{letter}') >> 1)::BIGINT AS {letter}" for letter in "rst")
        duckdb.sql(f"""
            SELECT id, id // 4 AS visit, 'region ' || s % 100 AS region, (t % 5)::INT AS kind,
                (r % {rows // 100})::INT AS item, (hash(s % {rows // 10}) >> 1)::BIGINT AS account, r AS token,
                'user.' || t % {rows // 3} || '@example.org' AS address, r // 7 % 1000 AS amount,
                s // 11 % 100000 / 1000 AS price
            FROM (SELECT id, {randoms} FROM range({rows}) numbers(id))
        """).write_parquet(str(folder / "events.parquet"))

    folder = generated(data / f"groups-{scale:g}-seed{seed}", generate)
    return Query(name, QUERIES[name], (Source("events", folder / "events.parquet"),))
