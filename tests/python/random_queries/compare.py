"""One seed's tables and queries, and the differences between the engines on them."""

from collections import Counter
from dataclasses import dataclass

from .draws import simplify
from .engines import DuckDB, Miter
from .queries import Generator, Query
from .tables import make_tables, write_tables

SMALL_QUERIES, LARGE_QUERIES = 500, 150
LARGE_EVERY = 8  # Seeds 7, 15, 23 and so on have large tables.
MODES_PER_QUERY = 2


def conf(*settings):
    return [word for setting in settings for word in ("--conf", setting)]


SKEW = ["spark.sql.adaptive.advisoryPartitionSizeInBytes=2k", "spark.sql.adaptive.skewJoin.skewedPartitionFactor=1"]
SKEW += ["spark.sql.adaptive.skewJoin.skewedPartitionThresholdInBytes=64", "spark.sql.autoBroadcastJoinThreshold=-1"]
CLUSTER = ["miter.test.cluster=true", "spark.sql.adaptive.advisoryPartitionSizeInBytes=64"]
EITHER_MODES = {
    "broadcast": conf("miter.join.strategy=broadcast", "miter.threads=1"),
    "merge": conf("miter.join.strategy=merge"),
    "shuffle_hash": conf("miter.join.strategy=shuffle_hash", "miter.threads=3"),
    "skew": conf(*SKEW, "spark.sql.shuffle.partitions=8"),
    "cluster_shuffle": conf(*CLUSTER, "spark.sql.autoBroadcastJoinThreshold=-1"),
    "no_cost": conf("spark.sql.cbo.enabled=false", "spark.sql.adaptive.enabled=false"),
    "cluster": conf(*CLUSTER),
    "cluster_skew": conf("miter.test.cluster=true", *SKEW),
    "serialize": conf("miter.test.serialize=true", "miter.runtimeFilters.enabled=false"),
}
SMALL_MODES = EITHER_MODES | {
    "nested_loop": conf("miter.join.strategy=nested_loop"),
    "no_rules": conf("miter.optimizer.rules.enabled=false"),
    "tiny_batches": conf("miter.batchRows=3", "miter.threads=1"),
    "many_threads": conf("miter.batchRows=2", "miter.threads=7"),
    "spill": conf("miter.test.spill=true", "miter.batchRows=5"),
}
LARGE_MODES = EITHER_MODES | {
    "threshold": conf("spark.sql.autoBroadcastJoinThreshold=20k", "spark.sql.join.preferSortMergeJoin=true"),
    "many_threads": conf("miter.batchRows=333", "miter.threads=7"),
    "spill": conf("miter.test.spill=true"),
    "little_memory": ["--memory", "16m", "--threads", "2"],
    "some_memory": ["--memory", "48m", "--threads", "4"],
}


@dataclass
class Difference:
    name: str
    query: Query
    options: list
    expected: object
    got: object

    def __str__(self):
        expected, got = self.expected, self.got
        if isinstance(expected, Counter) and isinstance(got, Counter):
            expected, got = dict(expected - got), dict(got - expected)
        return (
            f"-- {self.name} {' '.join(self.options)}\n{self.query.spark};\n"
            f"-- DuckDB: {str(expected)[:400]}\n-- miter:  {str(got)[:400]}"
        )


class Trial:
    def __init__(self, miter_path, seed, folder):
        self.seed, self.large = seed, seed % LARGE_EVERY == LARGE_EVERY - 1
        tables = make_tables(seed, self.large)
        self.miter = Miter(miter_path, write_tables(seed, tables, folder))
        self.duckdb = DuckDB(tables)
        self.counts = Counter()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.duckdb.close()

    def expected(self, query):
        """DuckDB's plain plans are the ones to trust, but over large tables they are too slow."""
        return self.duckdb.rows(query, self.large)

    def differs(self, query, expected, got):
        """Where DuckDB's answer depends on its optimizer, either one will do."""
        if got == expected:
            return False
        second_opinion = self.duckdb.rows(query, not self.large)
        self.counts["where DuckDB disagrees with itself"] += got == second_opinion
        return got != second_opinion

    def cases(self, numbers):
        for number in numbers or range(LARGE_QUERIES if self.large else SMALL_QUERIES):
            query = Generator(self.large, f"{self.seed}.{number}").statement()
            expected = self.expected(query)
            self.counts["left out" if expected is None else "queries"] += 1
            if expected is not None:
                self.counts["with rows"] += bool(expected)
                self.counts["on large tables"] += self.large
                yield number, query, expected

    def differences(self, numbers=None):
        """Runs each query by default and in some other modes, which take turns."""
        cases = list(self.cases(numbers))
        modes = list((LARGE_MODES if self.large else SMALL_MODES).values())
        runs = [([], cases)]
        for place, options in enumerate(modes):
            runs.append((options, [case for case in cases if (case[0] + place) % len(modes) < MODES_PER_QUERY]))
        found, right_texts = {}, {}
        for options, chosen in runs:
            self.counts["runs"] += len(chosen)
            texts = self.miter.texts([query for _, query, _ in chosen], options)
            for (number, query, expected), text in zip(chosen, texts, strict=True):
                if number in found or text == right_texts.get(number):
                    continue
                got = self.miter.rows(query, text)
                if self.differs(query, expected, got):
                    found[number] = Difference(f"{self.seed}.{number}", query, options, expected, got)
                right_texts[number] = text
        return list(found.values())

    def shrink(self, difference):
        """Replaces the difference's query by a simpler one that differs too."""
        tree, seen = difference.query.tree, {difference.query.spark: True}

        def still_fails():
            query = Generator(self.large, tree=tree).statement()
            if query.spark not in seen and len(query.spark) <= len(difference.query.spark):
                seen[query.spark] = False
                if (expected := self.expected(query)) is not None:
                    got = self.miter.rows(query, self.miter.texts([query], difference.options)[0])
                    if type(got) is type(difference.got) and self.differs(query, expected, got):
                        difference.query, difference.expected, difference.got = query, expected, got
                        seen[query.spark] = True
            return query.spark == difference.query.spark

        simplify(tree, still_fails)
