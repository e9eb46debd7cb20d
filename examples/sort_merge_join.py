"""A sort-merge join of two prepared tables, with the settings and hints that a Spark user would give it.

miter run examples/sort_merge_join.py
"""

import tempfile

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

spark = (
    SparkSession.builder.master("local[*]")
    .appName("sort-merge join")
    .config("spark.sql.join.preferSortMergeJoin", "true")
    .config("spark.sql.autoBroadcastJoinThreshold", "-1")
    .config("spark.sql.adaptive.skewJoin.enabled", "true")
    .config("spark.sql.shuffle.partitions", "8")
    .getOrCreate()
)

# A third of the orders belong to customer 0.
orders = spark.range(300_000).select(
    F.when(F.col("id") % 3 == 0, 0).otherwise(F.col("id") % 5000).alias("customer_id"),
    (F.col("id") % 97).alias("amount"),
)
customers = spark.range(5000).select(F.col("id").alias("customer_id"), (F.col("id") % 4).alias("region"))

with tempfile.TemporaryDirectory() as folder:
    # miter records this layout in the files, so the join below needs no exchange and no sort.
    for name, table in [("orders", orders), ("customers", customers)]:
        table.repartition("customer_id").sortWithinPartitions("customer_id").write.parquet(f"{folder}/{name}")

    orders, customers = spark.read.parquet(f"{folder}/orders"), spark.read.parquet(f"{folder}/customers")
    joined = orders.hint("skew", "customer_id").join(customers, "customer_id")
    joined.groupBy("region").agg(F.count("*").alias("orders"), F.sum("amount").alias("total")).orderBy("region").show()
    joined.explain(True)

spark.stop()
