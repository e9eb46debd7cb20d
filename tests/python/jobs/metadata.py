"""Which steps keep a column's metadata, and the partitions of repartitionByRange."""

import tempfile
from pathlib import Path

import report
from pyspark.sql import Window
from pyspark.sql import functions as F
from pyspark.sql.types import IntegerType, LongType, StringType, StructField, StructType

spark = report.start()
inner = StructType([StructField("x", IntegerType(), metadata={"inner": True})])
schema = StructType(
    [
        StructField("a", IntegerType(), metadata={"unit": "m", "n": [1, 2], "deep": {"x": 1.5}}),
        StructField("b", StringType(), metadata={"comment": 'naïve "b"'}),
        StructField("s", inner),
    ]
)
df = spark.createDataFrame([(1, "p", (5,)), (2, None, (6,))], schema)
plain = spark.createDataFrame([(1, "p", (5,))], "a int, b string, s struct<x: int>")
df.createOrReplaceTempView("v")
numbers = spark.range(100).select(((F.col("id") * 37) % 100).alias("k"), (F.col("id") % 3).alias("g"))
folder = tempfile.TemporaryDirectory()


def meta(frame):
    return [(field.name, sorted(field.metadata)) for field in frame.schema]


def saved(frame, name):
    frame.write.parquet(f"{folder.name}/{name}")
    return f"{folder.name}/{name}"


def ranges(frame, key="k"):
    groups = frame.withColumn("p", F.spark_partition_id()).groupBy("p")
    return sorted(tuple(row) for row in groups.agg(F.min(key), F.max(key), F.count("*")).collect())


def as_table(frame):
    frame.write.option("path", f"{folder.name}/table").saveAsTable("kept", mode="overwrite")
    return spark.table("kept")


def file_ranges(path):
    files = sorted(Path(path).glob("*.parquet"))
    return [tuple(spark.read.parquet(str(file)).agg(F.min("k"), F.max("k")).first()) for file in files]


def file_count(path):
    return len(list(Path(path).glob("*.parquet")))


report.run(
    """
df.schema == schema
df.select("a", "b", "s").schema == schema
meta(df.select(F.col("a").alias("z"), F.col("a") + 1, F.col("a").cast("long"), F.col("a").cast("int").alias("same")))
meta(df.select(F.col("a").alias("z", metadata={"new": 1}), F.lit(1).alias("one", metadata={"k": "v"})))
meta(df.select(F.col("a").alias("z", metadata={})))
meta(df.select(F.col("a").alias("y", metadata={"new": 1}).alias("z")))
meta(df.select(F.col("a").alias("y", metadata={"new": 1}).cast("long")))
meta(df.withMetadata("b", {"other": 2}))
meta(df.withMetadata("b", {}))
meta(df.withMetadata("nosuch", {"other": 2}))
meta(df.withColumn("c", F.col("a")).withColumn("b", F.upper("b")))
meta(df.withColumn("c", F.col("a").alias("d", metadata={"new": 1})))
meta(df.withColumnRenamed("a", "z").toDF("p", "q", "r"))
meta(df.filter("a > 0").sort("a").limit(5).repartition(2).distinct().drop("s").alias("t"))
meta(df.dropDuplicates(["a"]))
meta(df.fillna("none").fillna(0))
meta(df.replace("p", "q").dropna())
meta(df.groupBy("a").agg(F.first("b").alias("f"), F.count("*").alias("n", metadata={"count": 1})))
meta(df.rollup("a").count())
meta(df.groupBy("a").pivot("b", ["p"]).count())
meta(df.unpivot("a", "b", "name", "value"))
meta(df.join(plain.toDF("c", "d", "e"), F.col("a") == F.col("c"), "right"))
meta(df.join(df.select("a"), "a", "full"))
meta(df.join(plain.select("a"), "a", "left"))
meta(df.union(plain))
meta(plain.union(df))
meta(df.union(plain.withColumn("a", F.lit(1).cast("long"))))
meta(df.unionByName(plain.select("s", "b", "a")))
meta(df.intersect(plain))
meta(df.exceptAll(plain))
meta(df.withColumn("r", F.lag("a").over(Window.orderBy("a"))))
meta(df.select("a", F.explode(F.array("b"))))
meta(df.select("s.x", F.col("s.x").alias("y")))
meta(df.select("s.*"))
sorted(df.select(F.struct("a").alias("t")).schema[0].dataType[0].metadata)
sorted(df.select(F.struct(F.lit(1).alias("one", metadata={"k": 1})).alias("t")).schema[0].dataType[0].metadata)
meta(df.select(F.explode(F.array("s")).alias("e")).select("e.x"))
meta(df.select(F.inline(F.array("s"))))
meta(spark.sql("SELECT a, b AS c, a + 1 AS d, b || '' AS e FROM v"))
meta(spark.sql("WITH w(p, q) AS (SELECT a, b FROM v) SELECT * FROM w"))
meta(spark.sql("SELECT a AS z, z + 1 AS y FROM v GROUP BY a HAVING z > 0 ORDER BY y"))
meta(df.to(StructType([StructField("a", LongType(), metadata={"unit": "k", "to": 1}), StructField("b", StringType())])))
df.to(StructType([StructField("a", LongType(), metadata={"unit": "km"})])).schema[0].metadata["unit"]
meta(df.select("a").cache())
meta(df.select("b").localCheckpoint())
meta(df.mapInArrow(lambda batches: batches, schema))
meta(df.select(F.from_json(F.lit('{"x": 1}'), inner).alias("j")).select("j.x"))
spark.read.parquet(saved(df, "kept")).schema == schema
meta(spark.read.schema(schema).parquet(saved(plain, "given")))
meta(spark.createDataFrame([], schema))
meta(spark.createDataFrame([(1,)], "a int COMMENT 'text'"))
ranges(numbers.repartitionByRange(4, "k"))
ranges(numbers.repartitionByRange(3, F.desc("k")))
ranges(numbers.repartitionByRange(1, "k"))
ranges(numbers.repartitionByRange(2, "g"), "g")
ranges(numbers.repartitionByRange(10, "g"), "g")
ranges(numbers.repartitionByRange(4, "g", "k"))
ranges(numbers.repartitionByRange(4, "k").filter("g = 0"))
ranges(numbers.repartitionByRange(2, -F.col("k")).sortWithinPartitions("g"))
ranges(numbers.filter("k < 0").repartitionByRange(4, "k"))
ranges(numbers.withColumn("n", F.when(F.col("k") > 29, F.col("k"))).repartitionByRange(4, F.asc_nulls_last("n")))
[row.k for row in numbers.filter("k < 8").repartitionByRange(2, "k").sortWithinPartitions(F.desc("k")).collect()]
[row.k // 25 for row in numbers.repartitionByRange(4, "k").collect()] == sorted(list(range(4)) * 25)
numbers.repartitionByRange(4, "k").rdd.getNumPartitions()
meta(as_table(df))
as_table(df).schema == schema
file_ranges(saved(numbers.repartitionByRange(2, "k").sortWithinPartitions("g"), "two"))
file_ranges(saved(numbers.repartitionByRange(2, F.desc("k")), "down"))
file_count(saved(numbers.repartitionByRange(4, "k"), "four"))
file_count(saved(numbers.repartitionByRange(3, "k").sortWithinPartitions("g"), "three"))
ranges(spark.sql("SELECT /*+ REPARTITION_BY_RANGE(5, id) */ id FROM range(100)"), "id")
""",
    **globals(),
)
folder.cleanup()
