"""The ten movies most like one movie, by the cosine of the ratings that users gave to both.

miter run examples/movie_similarity.py [MOVIE_ID [FOLDER]]

FOLDER holds MovieLens 100K's u.data and u.item. Without it the ratings are generated.
"""

import sys

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

LEAST_RATERS = 50


def read_movielens(spark: SparkSession, folder: str) -> tuple[DataFrame, DataFrame]:
    ratings = spark.read.csv(f"{folder}/u.data", "user INT, movie INT, rating INT, time LONG", sep="\t")
    items = spark.read.csv(f"{folder}/u.item", sep="|", encoding="ISO-8859-1")
    return ratings, items.select(items._c0.cast("int").alias("movie"), items._c1.alias("title"))


def generate(spark: SparkSession) -> tuple[DataFrame, DataFrame]:
    """Each user rates the movies of one genre, movie % 10, much alike."""
    pairs = spark.range(40_000).selectExpr("pmod(hash(id, 1), 500) AS user", "pmod(hash(id, 2), 200) AS movie")
    rating = F.expr("1 + pmod(hash(user, movie % 10), 4) + pmod(hash(user, movie), 2)")
    names = spark.range(200).select(F.col("id").alias("movie"), F.format_string("Movie %d", "id").alias("title"))
    return pairs.distinct().withColumn("rating", rating), names


spark = SparkSession.builder.master("local[*]").appName("movie similarity").getOrCreate()
chosen = int(sys.argv[1]) if len(sys.argv) > 1 else 50
ratings, names = read_movielens(spark, sys.argv[2]) if len(sys.argv) > 2 else generate(spark)

a, b = ratings.alias("a"), ratings.alias("b")
x, y = F.col("a.rating"), F.col("b.rating")
similarities = (
    a.join(b, (F.col("a.user") == F.col("b.user")) & (F.col("a.movie") != F.col("b.movie")))
    .groupBy(F.col("a.movie").alias("first"), F.col("b.movie").alias("movie"))
    .agg((F.sum(x * y) / F.sqrt(F.sum(x * x) * F.sum(y * y))).alias("cosine"), F.count("*").alias("raters"))
)
nearest = similarities.filter((similarities["first"] == chosen) & (similarities.raters >= LEAST_RATERS))

print("Most like", names.filter(names.movie == chosen).first().title)
for row in nearest.join(names, "movie").orderBy(F.desc("cosine"), "movie").take(10):
    print(f"{row.cosine:.4f}  {row.raters:4} raters  {row.title}")

spark.stop()
