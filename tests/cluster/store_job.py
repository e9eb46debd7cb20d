"""A job that uses a store through DataFrames, RDDs and Hadoop's FileSystem. Arguments: a folder, then settings."""

import sys
from pathlib import Path

import pytest
from pyspark import SparkFiles
from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

folder = sys.argv[1]
spark = SparkSession.builder.getOrCreate()
sc = spark.sparkContext
configuration = sc._jsc.hadoopConfiguration()
for setting in sys.argv[2:]:
    configuration.set(*setting.removeprefix("spark.hadoop.").split("=", 1))

spark.range(6).selectExpr("id", "id % 3 k").write.partitionBy("k").parquet(f"{folder}/t")
with pytest.raises(AnalysisException, match="PATH_ALREADY_EXISTS"):
    spark.range(1).write.parquet(f"{folder}/t")

HadoopPath = spark._jvm.org.apache.hadoop.fs.Path
table = HadoopPath(f"{folder}/t")
fs = table.getFileSystem(configuration)
assert [s.getPath().getName() for s in fs.listStatus(table) if s.isDirectory()] == ["k=0", "k=1", "k=2"]
assert fs.exists(HadoopPath(table.toUri().getPath())) and not fs.exists(HadoopPath(table, "k"))
assert [s.getLen() > 0 for s in fs.globStatus(HadoopPath(table, "k=[01]/*.parquet"))] == [True, True]
with pytest.raises(OSError, match="not empty"):
    fs.delete(HadoopPath(table, "k=0"), False)
assert fs.delete(HadoopPath(table, "k=0"), True) and not fs.delete(HadoopPath(table, "k=0"), True)
assert fs.mkdirs(HadoopPath(folder, "moved")) and fs.rename(table, HadoopPath(folder, "moved"))
assert not fs.exists(table)
assert sorted(row.id for row in spark.read.parquet(f"{folder}/moved/t").collect()) == [1, 2, 4, 5]

sc.parallelize(range(1000), 2).saveAsTextFile(f"{folder}/lines")
assert sc.textFile(f"{folder}/lines", 5).map(int).sum() == 499500
files = dict(sc.wholeTextFiles(f"{folder}/lines").collect())
assert sum(text.count("\n") for text in files.values()) == 1000
name = min(files)
sc.addFile(name)
assert Path(SparkFiles.get(name.rpartition("/")[2])).read_text() == files[name]
