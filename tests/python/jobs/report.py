"""What the jobs here share. Each job's .txt is what it prints on Spark 4.1.2."""

import sys

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession


def start():
    builder = SparkSession.builder.master("local[2]").appName("job").config("spark.ui.enabled", "false")
    builder = builder.config("spark.sql.session.timeZone", "UTC").config("spark.sql.shuffle.partitions", 2)
    spark = builder.getOrCreate()
    spark.sparkContext.setLogLevel("OFF")
    return spark


def run(checks, **names):
    """Each line is an expression. A DataFrame prints as its schema and its sorted rows, and an error as its class."""
    for line in checks.strip().splitlines():
        print(">>>", line)
        try:
            value = eval(line, names)
            if hasattr(type(value), "printSchema"):
                print(value.schema.simpleString())
                print(*sorted(str(tuple(row)) for row in value.collect()), sep="\n")
            elif value is not None:
                print(value)
        except PySparkException as error:
            print(type(error).__name__, (error.getCondition() or "").partition(".")[0])
            print(line, error, file=sys.stderr)
