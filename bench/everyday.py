"""Windows, nested data, strings, sorting, grouping and JSON, on TPC-H's tables. Each query sums up its rows, so that
printing them is not what is timed."""

from pathlib import Path

import duckdb

from bench import tpch
from bench.peers import quoted
from bench.workload import Query, Source, generated, sources_in

BY_CUSTOMER = "PARTITION BY o_custkey ORDER BY o_orderdate, o_orderkey"
WORDS = "SELECT word, count(*) AS n FROM (SELECT {} AS word FROM orders) t GROUP BY word ORDER BY n DESC, word LIMIT 20"
ITEMS = "SELECT t.item.mode, sum(t.item.price) AS price FROM (SELECT {}(items) AS item FROM baskets) t GROUP BY 1"
LAMBDA = "SELECT sum({}(items, item -> item.quantity > 25))) AS n FROM baskets"
QUERIES = {
    "window_rank": "SELECT count(*) AS n, sum(o_totalprice) AS price FROM"
    f" (SELECT o_totalprice, row_number() OVER ({BY_CUSTOMER}) AS place FROM orders) t WHERE place <= 3",
    "window_frames": "SELECT sum(running) AS running, sum(moving) AS moving, sum(previous) AS previous FROM"
    f" (SELECT sum(o_totalprice) OVER ({BY_CUSTOMER}) AS running, lag(o_totalprice) OVER ({BY_CUSTOMER}) AS previous,"
    f" max(o_totalprice) OVER ({BY_CUSTOMER} ROWS BETWEEN 5 PRECEDING AND CURRENT ROW) AS moving FROM orders) t",
    "window_totals": "SELECT count(*) AS n FROM (SELECT l_quantity, sum(l_quantity) OVER (PARTITION BY l_partkey)"
    " AS total FROM lineitem) t WHERE l_quantity * 20 > total",
    "nested_fields": "SELECT b.head.priority, sum(b.head.price) AS price FROM baskets b GROUP BY 1",
    "nested_explode": ITEMS.format("explode"),
    "nested_lambda": LAMBDA.format("size(filter"),
    "string_functions": "SELECT upper(substr(l_comment, 1, 2)) AS start, count(*) AS n, sum(length(replace("
    "concat(l_shipmode, trim(l_comment)), 'the', ''))) AS letters FROM lineitem GROUP BY 1",
    "string_like": "SELECT count(*) AS n FROM lineitem"
    " WHERE l_comment LIKE '%care%dep%' OR lower(l_comment) LIKE 'f%s'",
    "string_regex": "SELECT regexp_extract(o_comment, '([a-z]+)ly ', 1) AS stem, count(*) AS n FROM orders GROUP BY 1",
    "string_words": WORDS.format("explode(split(o_comment, ' '))"),
    "sort": "SELECT sum(place % 1000 * l_linenumber) AS total FROM (SELECT l_linenumber, row_number()"
    " OVER (ORDER BY l_shipdate, l_extendedprice, l_orderkey, l_linenumber) AS place FROM lineitem) t",
    "top_k": "SELECT l_orderkey, l_linenumber, l_extendedprice, l_comment FROM lineitem"
    " ORDER BY l_extendedprice DESC, l_orderkey, l_linenumber LIMIT 100",
    "group_many": "SELECT count(*) AS n, max(quantity) AS most FROM"
    " (SELECT sum(l_quantity) AS quantity FROM lineitem GROUP BY l_partkey, l_suppkey) t",
    "group_strings": "SELECT count(*) AS n, max(uses) AS most FROM"
    " (SELECT count(*) AS uses FROM lineitem GROUP BY l_comment) t",
    "group_distinct": "SELECT l_shipmode, count(DISTINCT l_partkey) AS parts FROM lineitem GROUP BY 1",
    "read_json": "SELECT d.head.priority, count(*) AS n, sum(customer) AS customers, avg(d.head.price) AS price,"
    " max(remark) AS remark FROM documents d GROUP BY 1",
}
DUCKDB_SPELLINGS = {
    "nested_explode": ITEMS.format("unnest"),
    "nested_lambda": LAMBDA.format("len(list_filter").replace("item ->", "lambda item:"),
    "string_words": WORDS.format("unnest(string_split(o_comment, ' '))"),
}
QUERY_NAMES = tuple(QUERIES)
BASKETS = """
    SELECT o_orderkey AS id, o_custkey AS customer, o_comment AS remark, items,
           {'priority': o_orderpriority, 'price': o_totalprice, 'day': o_orderdate} AS head
    FROM orders JOIN (
        SELECT l_orderkey, list({'mode': l_shipmode, 'quantity': l_quantity, 'price': l_extendedprice}) AS items
        FROM lineitem GROUP BY l_orderkey
    ) ON l_orderkey = o_orderkey
"""


def load(name: str, data: Path, scale: float, seed: int) -> Query:
    tables = tpch.load("q12", data, scale, seed).sources

    def generate(folder: Path) -> None:
        with duckdb.connect() as connection:
            for table in tables:
                connection.read_parquet(str(table.path)).create_view(table.name)
            connection.execute(f"COPY ({BASKETS}) TO {quoted(folder / 'baskets.parquet')}")
            connection.execute(f"COPY (FROM {quoted(folder / 'baskets.parquet')}) TO {quoted(folder / 'baskets.json')}")

    folder = data / f"nested-{scale:g}"
    nested = [Source("baskets", folder / "baskets.parquet"), Source("documents", folder / "baskets.json")]
    if sources_in(QUERIES[name], nested):
        generated(folder, generate)
    sources = sources_in(QUERIES[name], [*tables, *nested])
    return Query(name, QUERIES[name], sources, duckdb_sql=DUCKDB_SPELLINGS.get(name))
