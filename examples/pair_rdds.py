"""Pair RDDs: partition the large side once, then join to it and look keys up without shuffling it again.

miter run examples/pair_rdds.py
"""

from operator import add

from pyspark import SparkConf, SparkContext

sc = SparkContext(conf=SparkConf().setMaster("local[*]").setAppName("pair RDDs"))
topics = sc.broadcast(["music", "sport", "travel", "food", "film"])

subscriptions = sc.range(20_000).map(lambda user: (user, topics.value[user % 5])).partitionBy(8).persist()
visits = sc.range(100_000).map(lambda visit: (visit * 7 % 25_000, topics.value[visit % 7 % 5]))

off_topic = subscriptions.join(visits).values().filter(lambda pair: pair[0] != pair[1])
for topic, count in off_topic.mapValues(lambda _: 1).reduceByKey(add).sortByKey().collect():
    print(f"{count} visits of {topic} subscribers went elsewhere")

print("Visits by strangers:", visits.leftOuterJoin(subscriptions).values().filter(lambda pair: not pair[1]).count())
print("User 1234 follows:", subscriptions.lookup(1234))

sc.stop()
