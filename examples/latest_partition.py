"""Three ways to read the newest partition of a table that gains one partition an hour and loses its oldest.

miter run examples/latest_partition.py
"""

import tempfile
from datetime import datetime, timedelta

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

KEPT_PARTITIONS = 5

spark = SparkSession.builder.master("local[*]").appName("latest partition").getOrCreate()
Path = spark._jvm.org.apache.hadoop.fs.Path
files = spark._jvm.org.apache.hadoop.fs.FileSystem.get(spark._jsc.hadoopConfiguration())


def partitions(table: str) -> list[str]:
    return sorted(status.getPath().getName() for status in files.listStatus(Path(table)) if status.isDirectory())


with tempfile.TemporaryDirectory() as table:
    for hour in range(7):
        stamp = (datetime(2024, 1, 1, 20) + timedelta(hours=hour)).strftime("%Y%m%d%H%M")
        rows = spark.range(100 + hour).withColumn("updateTime", F.lit(stamp))
        rows.write.mode("append").partitionBy("updateTime").parquet(table)
        for old in partitions(table)[:-KEPT_PARTITIONS]:
            files.delete(Path(f"{table}/{old}"), True)

    events = spark.read.schema("id LONG, updateTime STRING").parquet(table)
    events.createOrReplaceTempView("events")

    newest = events.agg(F.max("updateTime")).first()[0]
    print("By collecting the max:", newest, events.filter(events.updateTime == newest).count())

    query = "SELECT max(updateTime), count(*) FROM events WHERE updateTime = (SELECT max(updateTime) FROM events)"
    print("By a subquery:", *spark.sql(query).first())

    folder = partitions(table)[-1]
    print("By listing folders:", folder.partition("=")[2], spark.read.parquet(f"{table}/{folder}").count())

spark.stop()
