from collections.abc import Iterator

import pandas as pd
import pyarrow as pa
import report
from pyspark.sql import Window
from pyspark.sql import functions as F

spark = report.start()
rows = spark.createDataFrame(
    [(1, 1.0, "a"), (1, 3.0, None), (2, 5.0, "c"), (None, 7.0, "d")], "k INT, v DOUBLE, s STRING"
)
other = spark.createDataFrame([(2, "x"), (3, "y")], "k INT, t STRING")
many = spark.range(100000)


@F.pandas_udf("double")
def times(a: pd.Series, b: pd.Series) -> pd.Series:
    return a * b


@F.pandas_udf("long")
def shifted(batches: Iterator[pd.Series]) -> Iterator[pd.Series]:
    for batch in batches:
        yield batch + 1


@F.pandas_udf("long")
def read_ahead(batches: Iterator[pd.Series]) -> Iterator[pd.Series]:
    yield from [batch + 1 for batch in batches]


@F.pandas_udf("double")
def middle(values: pd.Series) -> float:
    return values.mean()


@F.pandas_udf("first STRING, size LONG")
def parts(texts: pd.Series) -> pd.DataFrame:
    return pd.DataFrame({"first": texts.str[0], "size": texts.str.len()})


def centered(group):
    return group.assign(v=group.v - group.v.mean())


def sizes(key, group):
    return pd.DataFrame([key + (len(group),)])


def both_sides(left, right):
    return pd.DataFrame({"l": [len(left)], "r": [len(right)]})


def evens(frames):
    return (frame[frame.id % 2 == 0] for frame in frames)


def doubled(batches):
    return (pa.record_batch([pa.compute.multiply(batch["id"], 2)], ["id"]) for batch in batches)


CHECKS = """
rows.select(F.udf(lambda k, s: f"{k}:{s}")("k", "s"), F.udf(lambda: 7, "int")().alias("seven"))
rows.select(F.udf(lambda s: s and [s, s], "array<string>")("s").alias("l"), F.udf(lambda v: (v, {"v": v}), "a DOUBLE, b MAP<STRING, DOUBLE>")("v").alias("t"))
rows.select(F.udf(lambda a, b: a - b, "double")(b=F.lit(1.0), a=rows.v).alias("d"))
rows.filter(F.udf(lambda v: v > 2, "boolean")("v")).select("v")
spark.sql("SELECT DATE'2024-01-02' d, named_struct('a', 1.5) t").select(F.udf(lambda d, t: d.day + t.a, "decimal(4,1)")("d", "t").alias("x"))
[spark.udf.register("twice", lambda x: 2 * x, "long"), spark.sql("SELECT sum(twice(id)) FROM range(100000)").first()[0]][1]
rows.select(times("v", "k"), parts("s"))
many.agg(F.sum(shifted("id")), F.sum(read_ahead("id")))
rows.groupBy("k").agg(middle("v"))
rows.select("v", middle("v").over(Window.partitionBy("k")).alias("m"))
rows.groupBy("k").applyInPandas(centered, rows.schema)
many.groupBy((many.id % 3).alias("r")).applyInPandas(sizes, "r LONG, n LONG")
many.groupBy((many.id % 500).alias("r")).applyInPandas(sizes, "r LONG, n LONG").agg(F.count("*"), F.min("n"), F.max("n"))
rows.groupBy("k").applyInArrow(lambda table: table.select(["v"]).slice(0, table.num_rows - 1), "v DOUBLE").count()
rows.groupBy("k").cogroup(other.groupBy("k")).applyInPandas(both_sides, "l LONG, r LONG")
many.mapInPandas(evens, many.schema).agg(F.count("*"), F.sum("id"))
[row.id for row in many.mapInArrow(doubled, "id LONG").collect()] == list(range(0, 200000, 2))
many.filter("id < 0").mapInPandas(evens, many.schema).count()
[total := spark.sparkContext.accumulator(0), rows.foreach((lambda total: lambda row: total.add(row.v))(total)), total.value][2]
"""  # noqa: E501

report.run(CHECKS, **globals())
