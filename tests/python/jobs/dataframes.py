import datetime
import decimal

import pandas as pd
import report
from pyspark.sql import Row, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

spark = report.start()
people = spark.createDataFrame(
    [
        (1, "Ann", 30, 1.5),
        (2, "Bo", None, float("nan")),
        (3, None, 30, None),
        (4, "東京 is a rather long name", 7, 4.0),
    ],
    "id INT, name STRING, age INT, score DOUBLE",
)
pets = spark.createDataFrame([(1, "cat"), (1, "dog"), (5, "eel")], ["id", "pet"])
nested = spark.createDataFrame([Row(s=Row(a=1, b="x"), l=[1, None], m={"k": 1.5}, b=b"AB")])
when = datetime.datetime(2024, 1, 2, 3, 4, 5, 120000)

CHECKS = """
people.show()
people.show(2, False)
people.show(1, 3, True)
people.limit(0).show()
nested.show()
nested.printSchema()
people.select("id", people.age + 1, F.col("name").alias("n"), (-people.id).cast("string").alias("m"), F.lit(None), people["*"])
people.selectExpr("id * 2 AS twice", "upper(name)").filter("twice > 2")
people.filter(people.age.isNull() | ~people.name.startswith("A") & people.id.isin(3, 4)).select("id")
people.select(F.when(people.age > 10, "old").when(people.age.between(1, 10), "young").otherwise("?").alias("w"))
people.select(people.id != 2, people.id % 2, people.id ** 2, people.name.substr(1, 2), people.age.eqNullSafe(None))
people.select("id").filter(people.age == 30)
people.select("name").orderBy(F.desc("id")).collect()
people.orderBy(people.age.desc_nulls_first(), "id").offset(1).limit(2).select("id").collect()
people.withColumn("AGE", people.age * 2).withColumns({"one": F.lit(1), "score": F.lit("s")}).drop("name", "nothing")
people.withColumnRenamed("id", "a b").withColumnsRenamed({"age": "x", "no": "y"}).select("a b", "x")
people.select("id", "age").toDF("a.b", "c").select("`a.b`")
people.to(T.StructType().add("age", "long").add("extra", "string").add("id", "string"))
people.select("missing")
people.groupBy("age").count()
people.groupBy((people.id % 2).alias("odd")).agg(F.sum("age"), F.countDistinct("age"), F.count("*"), F.max("name"))
people.groupBy("age").agg({"id": "avg"}).filter(F.col("avg(id)") > 2)
people.groupBy().min("id", "age")
people.rollup("age", "id").agg(F.grouping_id(), F.count("*"))
pets.cube("id").count()
pets.groupBy("id").pivot("pet").count()
pets.groupBy("id").pivot("pet", ["dog"]).agg(F.max("pet"))
people.unpivot("id", ["age", "score"], "k", "v").filter("id = 1")
people.select("id", F.sum("id").over(Window.orderBy("id").rowsBetween(-1, 0)).alias("s"), F.rank().over(Window.partitionBy("age").orderBy(F.desc("id"))).alias("r"))
people.join(pets, "id").select("id", "name", "pet")
people.join(pets, ["id"], "full").select("id", people.id, pets.id)
people.join(pets, people.id == pets.id, "left").drop(pets.id).select("id", "pet")
people.join(pets, people.id == pets.id).select("id")
[people.join(F.broadcast(pets), "id", how).count() for how in ("right", "semi", "anti", "outer")]
people.alias("a").join(people.alias("b"), F.col("a.age") > F.col("b.age")).select("a.id", "b.id")
people.hint("merge").crossJoin(pets.hint("skew", "id")).count()
people.filter(people.id > pets.select(F.min("id")).scalar()).select("id")
people.alias("p").filter(pets.alias("q").filter(F.col("q.id") == F.col("p.id").outer()).exists()).select("id")
pets.union(pets).distinct()
pets.unionByName(pets.select("pet", "id"))
pets.unionByName(people.select("age", "id").limit(1), allowMissingColumns=True)
pets.select("id").exceptAll(people.select("id"))
pets.select("id").intersect(people.select("id"))
pets.dropDuplicates(["id"]).select("id")
people.fillna(0)
people.fillna({"name": "none", "age": 2.7})
[people.dropna().count(), people.dropna("all", subset=["name", "score"]).count(), people.dropna(thresh=3).count()]
people.replace({30: 31, 4: None}).replace("Bo", "Cy")
people.select("id", "name").describe()
people.select("id").summary("min", "50%")
pets.crosstab("id", "pet")
[round(people.corr("id", "age"), 9), round(people.cov("id", "age"), 9), people.approxQuantile("score", [0.0, 1.0], 0.0)]
[people.count(), people.isEmpty(), people.first(), people.tail(1), people.dtypes, people.columns]
sum(part.count() for part in spark.range(1000).randomSplit([1.0, 3.0], 5))
[400 < spark.range(1000).sample(0.5, 1).count() < 600, pets.sampleBy("id", {5: 1.0}, 1).count()]
[people.repartition(3).count(), people.repartition("age").sortWithinPartitions("id").count(), people.repartitionByRange(2, "id").count()]
[row.id for row in spark.range(20000).orderBy(F.desc("id")).coalesce(1).collect()] == list(range(20000))[::-1]
nested.select(nested.s.a, "s.b", nested.l[0], nested.m["k"], F.explode("l"), F.transform("l", lambda x: x + 1).alias("t"))
nested.select("s.*", nested.s.withField("c", F.lit(2)).dropFields("a").alias("u"))
spark.range(1).select(F.lit(decimal.Decimal("1.50")), F.lit(when.date()), F.lit(b"a").alias("b"), F.lit([1, 2]), F.lit(2**40), F.lit("a\\0b").alias("z"))
spark.createDataFrame([(when, when.date(), datetime.timedelta(hours=1), decimal.Decimal("1.5"), True, None)], "a TIMESTAMP, b DATE, c INTERVAL DAY TO SECOND, d DECIMAL(4,2), e BOOLEAN, f STRING")
spark.createDataFrame([], "a INT, b ARRAY<STRING>")
spark.createDataFrame(pd.DataFrame({"a": range(300000), "b": "some text"})).agg(F.sum("a"), F.max("b"))
people.select("id", "age", "name").toPandas().to_dict("list")
spark.range(1000000).toArrow()["id"].to_pylist() == list(range(1000000))
spark.sql("SELECT :a + id AS x FROM {t} WHERE id < :b", {"a": 10, "b": 3}, t=people)
spark.sql("SELECT ? || ? AS x", ["it's", " text"])
spark.sql("SELEC 1")
spark.sql("SELECT 1 / 0").collect()
spark.sql("SELECT CAST('x' AS INT)").collect()
spark.sql("SET my.key=5")
[spark.conf.get("my.key"), spark.conf.get("no.key", "d"), spark.conf.unset("my.key"), spark.conf.get("my.key", None)]
spark.conf.get("no.key")
pets.createOrReplaceTempView("v")
pets.createTempView("v")
[before := spark.sql("SELECT * FROM v"), spark.table("v").filter("id = 5").createOrReplaceTempView("v"), before.count(), spark.table("v").count()][2:]
[pets.createGlobalTempView("g"), spark.newSession().table("global_temp.g").count(), spark.newSession().catalog.tableExists("v")]
[spark.catalog.dropTempView("v"), spark.catalog.dropTempView("v"), spark.catalog.dropGlobalTempView("g")]
[kept := spark.range(3).select(F.expr("uuid()").alias("u")).cache(), kept.collect() == kept.select(kept.u).collect(), kept.is_cached, kept.unpersist().is_cached][1:]
people.localCheckpoint().select("id")
pets.write.partitionBy("id").parquet("pets")
pets.write.parquet("pets")
[pets.limit(1).write.mode("append").partitionBy("id").parquet("pets"), spark.read.parquet("pets").count()]
people.drop("score").coalesce(1).write.csv("people", header=True, sep=";")
spark.read.csv("people", header=True, sep=";", inferSchema=True).filter("age > 1")
spark.read.schema("id LONG, name STRING, age STRING").option("header", True).option("sep", ";").csv("people")
spark.read.parquet("nowhere")
[pets.write.bucketBy(2, "id").sortBy("id").saveAsTable("t"), pets.write.insertInto("t"), spark.table("t").count()]
[pets.select("pet", "id").write.mode("append").bucketBy(2, "id").sortBy("id").saveAsTable("t"), spark.table("t").count()]
[pets.write.mode("overwrite").partitionBy("id").saveAsTable("t"), spark.table("t").count()]
[(table.name, table.database, table.tableType, table.isTemporary) for table in spark.catalog.listTables()]
[(column.name, column.dataType, column.isPartition) for column in spark.catalog.listColumns("t")]
[spark.catalog.currentDatabase(), spark.catalog.databaseExists("no"), spark.catalog.functionExists("abs"), [d.name for d in spark.catalog.listDatabases()]]
[spark.catalog.cacheTable("t"), spark.catalog.isCached("t"), spark.catalog.clearCache(), spark.catalog.isCached("t")]
"""  # noqa: E501

report.run(CHECKS, **globals())
