from dataclasses import dataclass
from operator import add
from pathlib import Path

import report
from pyspark.sql import Row

spark = report.start()
sc = spark.sparkContext
numbers = sc.parallelize(range(10), 3)
left = sc.parallelize([("a", 1), ("b", 2), ("a", 3), (None, 4), (("t", 1), 5)], 2)
right = sc.parallelize([("a", "x"), ("c", "y")], 3)
placed = left.partitionBy(4).cache()
names = sc.broadcast({"a": "Ann"})
total = sc.accumulator(0)
Path("lines.txt").write_text("".join(f"line {i} é\r\n" for i in range(1000)) + "last")
fs_classes = spark._jvm.org.apache.hadoop.fs
fs = fs_classes.FileSystem.get(spark._jsc.hadoopConfiguration())


@dataclass(frozen=True)
class Point:
    x: int


def ordered(rdd):
    return sorted(rdd.collect(), key=str)


CHECKS = """
[numbers.glom().collect(), numbers.getNumPartitions(), numbers.count(), numbers.take(4), numbers.top(2), numbers.first()]
[numbers.map(lambda x: x * x).filter(lambda x: x % 2).sum(), numbers.reduce(add), numbers.mean(), sc.emptyRDD().collect()]
[numbers.flatMap(range).distinct().count(), numbers.zipWithIndex().collect()[-1], numbers.zip(numbers.map(str)).collect()[4]]
[(numbers + numbers).coalesce(2).glom().collect(), numbers.repartition(5).getNumPartitions(), numbers.repartition(5).sum()]
[ordered(right.keys().cartesian(sc.parallelize([1, 2], 2))), ordered(numbers.subtract(sc.range(8))), sc.parallelize([]).count()]
ordered(left.reduceByKey(add))
ordered(left.groupByKey().mapValues(sorted))
ordered(left.aggregateByKey((0, 0), lambda a, v: (a[0] + v, a[1] + 1), lambda a, b: (a[0] + b[0], a[1] + b[1])))
ordered(left.combineByKey(lambda v: [v], lambda l, v: l + [v], add).mapValues(len))
[ordered(left.join(right)), ordered(left.leftOuterJoin(right))]
[ordered(left.rightOuterJoin(right)), ordered(left.fullOuterJoin(right))]
ordered(left.groupWith(right, left).mapValues(lambda groups: [sorted(group) for group in groups]))
[placed.keys().glom().collect(), placed.lookup("a"), placed.lookup(("t", 1)), left.lookup("b"), placed.lookup("z")]
[(joined := placed.join(right.partitionBy(4))).partitioner == placed.partitioner, joined.getNumPartitions(), ordered(joined)]
[placed.mapValues(str).partitioner is not None, placed.map(lambda pair: pair).partitioner]
sc.range(50000, numSlices=4).map(lambda x: (x * 7919 % 50000, x)).sortByKey(False).keys().collect() == list(range(50000))[::-1]
[right.map(lambda pair: names.value.get(pair[0])).collect(), numbers.foreach(lambda x: total.add(x)), total.value]
ordered(numbers.map(lambda x: (Point(x % 2), 1)).reduceByKey(add))
[(lines := sc.textFile("lines.txt", 7)).count(), lines.collect()[998:], len(set(lines.collect()))]
[numbers.saveAsTextFile("saved"), sorted(sc.textFile("saved").collect())]
right.toDF(["k", "v"])
spark.createDataFrame(numbers.map(lambda x: Row(n=x, l=[x])), "n INT, l ARRAY<INT>").filter("n < 2")
[spark.range(3).selectExpr("id", "string(id) AS s").rdd.collect(), spark.range(100000).rdd.map(lambda row: row.id).sum()]
spark.range(10).repartition(3).rdd.getNumPartitions()
sorted(status.getPath().getName() for status in fs.listStatus(fs_classes.Path("saved")))
[fs.rename(fs_classes.Path("saved"), fs_classes.Path("moved")), fs.exists(fs_classes.Path("saved")), fs.delete(fs_classes.Path("moved"), True)]
"""  # noqa: E501

report.run(CHECKS, **globals())
