"""SparkContext, on a session of the private server."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn

import pyarrow as pa
from pyspark import SparkConf, accumulators
from pyspark.sql.connect import plan
from pyspark.sql.connect.dataframe import DataFrame
from pyspark.sql.connect.session import SparkSession

from miter import hadoop, labels, server, shared, text_files
from miter.rdd import RDD, SERIALIZER
from miter.stages import STORE_DDL, STORE_SCHEMA, Stage, Store, blobs_of, stage_of_store, store_batches

LARGE_DATA_BYTES = 1 << 20
ADDERS = {
    int: accumulators.INT_ACCUMULATOR_PARAM,
    float: accumulators.FLOAT_ACCUMULATOR_PARAM,
    complex: accumulators.COMPLEX_ACCUMULATOR_PARAM,
}
_accumulator_ids = itertools.count()


class SparkContext:
    _get_session: Callable[[Mapping[str, object]], SparkSession]
    # PySpark looks at these on the class, to learn whether there is a JVM.
    _jvm: Any = None
    _active_spark_context = None
    _lock = threading.RLock()
    serializer = SERIALIZER

    def __init__(
        self,
        master: str | None = None,
        appName: str | None = None,
        sparkHome: str | None = None,
        pyFiles: Sequence[str] | None = None,
        *,
        conf: SparkConf | None = None,
        session: SparkSession | None = None,
    ) -> None:
        options = dict(conf.getAll() if conf else {})
        options |= {key: value for key, value in {"spark.master": master, "spark.app.name": appName}.items() if value}
        self._session = session or SparkContext._get_session(options)
        self._session._context = self
        self._conf = SparkConf().setAll(self._session.conf.getAll.items())
        self._jvm, self._jsc, self._gateway = hadoop.JVM, self._session._jsc, SimpleNamespace(jvm=hadoop.JVM)
        self.master = self._conf.get("spark.master", "local[*]")
        self.appName = self._conf.get("spark.app.name", "pyspark-shell")
        self.applicationId = f"local-{self._session.session_id}"
        self.uiWebUrl = server.page_url
        count = self._conf.get("spark.default.parallelism", self.master.removeprefix("local[").removesuffix("]"))
        count = "1" if count == "local" else count
        self.defaultParallelism = int(count if count.isdigit() else self._session.conf.get("miter.threads"))
        self.defaultMinPartitions = min(self.defaultParallelism, 2)
        for path in pyFiles or []:
            self.addFile(path)

    @staticmethod
    def _of_session(session: SparkSession) -> SparkContext:
        return vars(session).get("_context") or SparkContext(session=session)

    @staticmethod
    def getOrCreate(conf: SparkConf | None = None) -> SparkContext:
        return SparkContext._of_session(SparkContext._get_session(dict(conf.getAll() if conf else {})))

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"miter does not support SparkContext.{name}.")

    def __reduce__(self) -> NoReturn:
        raise RuntimeError("[CONTEXT_ONLY_VALID_ON_DRIVER] A SparkContext cannot be used in code that runs on workers.")

    def __enter__(self) -> SparkContext:
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def stop(self) -> None:
        self._session.stop()

    @property
    def version(self) -> str:
        return self._session.version

    def getConf(self) -> SparkConf:
        return SparkConf().setAll(self._session.conf.getAll.items())

    def _no_effect(self, *arguments: object, **options: object) -> None:
        """miter has no log levels or scheduler pools, and keeps checkpoints itself."""

    setLogLevel = setLocalProperty = setCheckpointDir = _no_effect

    def setJobDescription(self, value: str | None) -> None:
        labels.describe(value)

    def setJobGroup(self, groupId: str, description: str, interruptOnCancel: bool = False) -> None:
        labels.describe(description)

    def cancelAllJobs(self) -> None:
        self._session.interruptAll()

    @staticmethod
    def addFile(path: str, recursive: bool = False) -> None:
        storage = hadoop.storage_for(path)
        source = storage.require(path)
        text_files.copy(storage, source, shared.files_folder() / Path(source.path).name)
        shared.use_added_files()

    addPyFile = addFile

    def broadcast(self, value: Any) -> shared.Broadcast:
        return shared.Broadcast(value)

    def accumulator(self, value: Any, accum_param: Any = None) -> shared.DriverAccumulator:
        adder = accum_param or next((adder for kind, adder in ADDERS.items() if isinstance(value, kind)), None)
        if adder is None:
            raise TypeError(f"No default accumulator param for type {type(value)}")
        return shared.DriverAccumulator(next(_accumulator_ids), value, adder)

    def _generated(self, sources: Sequence[Any], read: Callable[[Any], Iterable[Any]]) -> RDD:
        """One partition per source."""
        return RDD(self, lambda: len(sources), lambda: Stage(lambda index, inputs: read(sources[index])))

    def parallelize(self, c: Iterable[Any], numSlices: int | None = None) -> RDD:
        count = self.defaultParallelism if numSlices is None else int(numSlices)
        items = c if isinstance(c, range | list) else list(c)
        slices = [items[i * len(items) // count : (i + 1) * len(items) // count] for i in range(count)]
        if isinstance(items, range):
            return self._generated(slices, iter)
        batches = (batch for part, own in enumerate(slices) for batch in store_batches(part, blobs_of(part, own)))
        rows = pa.Table.from_batches(batches, STORE_SCHEMA)
        if rows.nbytes < LARGE_DATA_BYTES:
            frame = DataFrame(plan.LocalRelation(rows) if rows else plan.LocalRelation(None, STORE_DDL), self._session)
        else:
            frame = self._session.createDataFrame(rows)
        stage = stage_of_store(Store(frame))
        return RDD(self, lambda: count, lambda: stage)

    def range(self, start: int, end: int | None = None, step: int = 1, numSlices: int | None = None) -> RDD:
        return self.parallelize(range(0, start, step) if end is None else range(start, end, step), numSlices)

    def emptyRDD(self) -> RDD:
        return self._generated([], iter)

    def union(self, rdds: Sequence[RDD]) -> RDD:
        return rdds[0]._union(list(rdds))

    def textFile(self, name: str, minPartitions: int | None = None, use_unicode: bool = True) -> RDD:
        def lines(split: text_files.Split) -> Iterator[str] | Iterator[bytes]:
            return (line.decode(errors="replace") for line in split.lines()) if use_unicode else split.lines()

        splits = text_files.make_splits(hadoop.storage_for(name), str(name), minPartitions or self.defaultMinPartitions)
        return self._generated(splits, lines)

    def binaryFiles(self, path: str, minPartitions: int | None = None) -> RDD:
        storage = hadoop.storage_for(path)
        files = self.parallelize(text_files.list_files(storage, str(path)), minPartitions)
        return files.map(lambda file: (file.url, text_files.read_whole(storage, file)))

    def wholeTextFiles(self, path: str, minPartitions: int | None = None, use_unicode: bool = True) -> RDD:
        files = self.binaryFiles(path, minPartitions)
        return files.mapValues(lambda content: content.decode(errors="replace")) if use_unicode else files

    def runJob(
        self,
        rdd: RDD,
        partitionFunc: Callable[[Iterator[Any]], Iterable[Any]],
        partitions: Sequence[int] | None = None,
        allowLocal: bool = False,
    ) -> list[Any]:
        mapped = rdd.mapPartitions(partitionFunc)
        return mapped.collect() if partitions is None else mapped._collect(list(partitions))
