"""The job that bench.pyspark gives to both miter and Spark. Its argument is JSON, and it writes results.json."""

import functools
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

order = json.loads(sys.argv[1])
builder = SparkSession.builder.master(f"local[{order['threads']}]")
if "heap" in order:
    settings = {
        "spark.driver.memory": order["heap"],
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
        "spark.sql.execution.arrow.pyspark.enabled": "true",
    }
    builder = builder.config(map=settings)
spark = builder.getOrCreate()


def scaled(rows: int) -> int:
    return round(rows * order["scale"])


def collect() -> object:
    return spark.range(1).collect()


def to_pandas() -> object:
    table = spark.range(scaled(10_000_000)).selectExpr("id", "id % 1000 AS k", "id / 2 AS half").toPandas()
    return len(table), table.iloc[-1].tolist()


def udf() -> object:
    digits = F.udf(lambda number: len(str(number)), "long")
    return spark.range(scaled(2_000_000)).agg(F.sum(digits("id"))).collect()


def pandas_udf() -> object:
    remainder = F.pandas_udf(lambda numbers: numbers % 7, "long")
    return spark.range(scaled(10_000_000)).agg(F.sum(remainder("id"))).collect()


def rdd_join() -> object:
    keys = scaled(200_000)
    facts = spark.sparkContext.range(5 * keys).map(lambda number: (number * 7919 % keys, number))
    names = spark.sparkContext.range(keys).map(lambda key: (key, str(key)))
    return facts.join(names).map(lambda pair: pair[1][0] + len(pair[1][1])).sum()


def query(text: str) -> object:
    return spark.sql(text).collect()


def timed(part: str) -> dict[str, Any]:
    run: Callable[[], object]
    if "scripts" in order:
        *views, text = order["scripts"][part]
        for statement in views:
            spark.sql(statement)
        run = functools.partial(query, text)
    else:
        run = {each.__name__: each for each in (collect, to_pandas, udf, pandas_udf, rdd_join)}[part]
    answer, seconds = run(), []
    for _ in range(order["runs"]):
        start = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - start)
    return {"seconds": statistics.median(seconds), "answer": answer}


Path("results.json").write_text(json.dumps({part: timed(part) for part in order["parts"]}, default=str))
spark.stop()
