"""RDDs on the engine. PySpark builds nearly all its RDD methods from a few, and this module supplies those few."""

from __future__ import annotations

import functools
import itertools
import operator
import os
import pickle
import secrets
import shutil
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import pyarrow as pa
from pyspark import StorageLevel, TaskContext
from pyspark.core import rdd as spark_rdd
from pyspark.resultiterable import ResultIterable
from pyspark.serializers import AutoBatchedSerializer, CPickleSerializer
from pyspark.shuffle import Aggregator, ExternalGroupBy
from pyspark.sql.conversion import LocalDataToArrowConversion
from pyspark.sql.types import DataType, Row, StructType
from pyspark.util import fail_on_stopiteration

from miter.stages import (
    STORE_DDL,
    Blobs,
    Inputs,
    Stage,
    Store,
    blobs_of,
    run_stage,
    shuffled_blobs,
    stage_of_store,
    store_batches,
)
from miter.storage import absolute, is_remote
from miter.values import to_objects

if TYPE_CHECKING:
    from pyspark.sql.connect.dataframe import DataFrame

    from miter.context import SparkContext

SERIALIZER = AutoBatchedSerializer(CPickleSerializer())
SCHEMA_SAMPLE_ROWS = 100
FRAME_BATCH_ROWS = 4096
_ids = itertools.count()

Source = tuple["RDD", int]  # One partition.


class RDD(spark_rdd.RDD):  # type: ignore[misc]
    def __init__(
        self, context: SparkContext, count: Callable[[], int], stage: Callable[[], Stage], partitioner: Any = None
    ) -> None:
        """`count` and `stage` may run the stages before, so they are called only when needed."""
        self.ctx, self.partitioner = context, partitioner
        self.getNumPartitions, self._own_stage = functools.cache(count), stage
        self._jrdd_deserializer = SERIALIZER
        self._id, self._name = next(_ids), None
        self.is_cached = self.is_checkpointed = False
        self._level = StorageLevel.NONE
        self._cache: Store | None = None

    @property
    def _jrdd(self) -> NoReturn:
        """Only the inherited methods that need a JVM come here."""
        callers = (frame.f_code.co_name for frame, _ in traceback.walk_stack(sys._getframe(1)))
        raise NotImplementedError(f"miter does not support RDD.{next(name for name in callers if name[0] != '_')}.")

    def _reserialize(self, serializer: Any = None) -> RDD:
        return self._jrdd

    def __repr__(self) -> str:
        return f"{self._name or 'PythonRDD'}[{self._id}]"

    def _stage(self) -> Stage:
        if (self.is_cached or self.is_checkpointed) and not self._cache:
            self._cache = self._store(self._own_stage(), blobs_of)
        return stage_of_store(self._cache) if self._cache else self._own_stage()

    def _blob_frame(
        self, stage: Stage, make_blobs: Callable[[int, Iterator[Any]], Blobs], partitions: Sequence[int]
    ) -> DataFrame:
        def finish(index: int, items: Iterator[Any]) -> Iterator[pa.RecordBatch]:
            return store_batches(index, make_blobs(index, items))

        return run_stage(self.ctx._session, stage, partitions, finish, STORE_DDL)

    def _store(self, stage: Stage, make_blobs: Callable[[int, Iterator[Any]], Blobs]) -> Store:
        return Store(self._blob_frame(stage, make_blobs, range(self.getNumPartitions())).localCheckpoint())

    def _collect(self, partitions: Sequence[int]) -> list[Any]:
        rows, _ = self._blob_frame(self._stage(), blobs_of, partitions)._to_table()
        return list(itertools.chain.from_iterable(pickle.loads(blob.as_buffer()) for blob in rows["data"]))

    def collect(self) -> list[Any]:
        return self._collect(range(self.getNumPartitions()))

    def toLocalIterator(self, prefetchPartitions: bool = False) -> Iterator[Any]:
        return itertools.chain.from_iterable(self._collect([index]) for index in range(self.getNumPartitions()))

    def mapPartitionsWithIndex(
        self, f: Callable[[int, Iterator[Any]], Iterable[Any]], preservesPartitioning: bool = False
    ) -> RDD:
        def stage() -> Stage:
            parent = self._stage()
            compute, function = parent.compute, fail_on_stopiteration(f)
            return Stage(lambda index, inputs: function(index, iter(compute(index, inputs))), parent.reads)

        return RDD(self.ctx, self.getNumPartitions, stage, self.partitioner if preservesPartitioning else None)

    def _shuffle(self, count: int, part_of: Callable[[Any], int], partitioner: Any = None) -> RDD:
        @functools.cache
        def stage() -> Stage:
            return stage_of_store(self._store(self._stage(), lambda _, items: shuffled_blobs(items, count, part_of)))

        if count < 1:
            raise ValueError("The number of partitions must be positive.")
        return RDD(self.ctx, lambda: count, stage, partitioner)

    def partitionBy(
        self, numPartitions: int | None, partitionFunc: Callable[[Any], int] = spark_rdd.portable_hash
    ) -> RDD:
        count = self._defaultReducePartitions() if numPartitions is None else numPartitions
        partitioner = spark_rdd.Partitioner(count, partitionFunc)
        if self.partitioner == partitioner:
            return self
        return self._shuffle(
            count, _fast_hash if partitionFunc is spark_rdd.portable_hash else partitionFunc, partitioner
        )

    def groupByKey(
        self, numPartitions: int | None = None, partitionFunc: Callable[[Any], int] = spark_rdd.portable_hash
    ) -> RDD:
        """Joins and cogroups are built on it. PySpark also groups before the shuffle, which makes nothing smaller."""
        memory = self._memory_limit()

        def group(pairs: Iterator[tuple[Any, Any]]) -> Iterator[tuple[Any, ResultIterable]]:
            merger = ExternalGroupBy(Aggregator(lambda value: [value], _appended, operator.iadd), memory, SERIALIZER)
            merger.mergeValues(pairs)
            return ((key, ResultIterable(values)) for key, values in merger.items())

        return self.partitionBy(numPartitions, partitionFunc).mapPartitions(group, preservesPartitioning=True)

    def mapValues(self, f: Callable[[Any], Any]) -> RDD:
        return self.mapPartitions(lambda pairs: ((pair[0], f(pair[1])) for pair in pairs), preservesPartitioning=True)

    def flatMapValues(self, f: Callable[[Any], Iterable[Any]]) -> RDD:
        return self.mapPartitions(lambda pairs: ((pair[0], value) for pair in pairs for value in f(pair[1])), True)

    def lookup(self, key: Any) -> list[Any]:
        values = self.filter(lambda pair: pair[0] == key).values()
        if self.partitioner is None:
            return values.collect()
        if sys.flags.hash_randomization:  # This process hashes strings differently from the workers.
            return values._collect(self.ctx.parallelize([key], 1).map(self.partitioner).collect())
        return values._collect([self.partitioner(key)])

    def _combine(
        self,
        layout: Callable[[], list[list[Source]]],
        merge: Callable[[Iterator[Iterable[Any]]], Iterable[Any]],
        partitioner: Any = None,
    ) -> RDD:
        """Each partition is what `merge` makes of the partitions that the layout lists for it."""
        layout = functools.cache(layout)

        def stage() -> Stage:
            parents = {rdd._id: rdd for sources in layout() for rdd, _ in sources}
            stages = {key: rdd._stage() for key, rdd in parents.items()}
            computes = {key: own.compute for key, own in stages.items()}
            places = [[(rdd._id, part) for rdd, part in sources] for sources in layout()]

            def compute(index: int, inputs: Inputs) -> Iterable[Any]:
                return merge(computes[key](part, inputs) for key, part in places[index])

            return Stage(
                compute, lambda index: [read for key, part in places[index] for read in stages[key].reads(part)]
            )

        return RDD(self.ctx, lambda: len(layout()), stage, partitioner)

    def _sources(self) -> list[Source]:
        return [(self, index) for index in range(self.getNumPartitions())]

    def _union(self, rdds: Sequence[RDD]) -> RDD:
        """RDDs that share a partitioner keep it, so that a join of them needs no shuffle."""
        if self.partitioner is not None and all(rdd.partitioner == self.partitioner for rdd in rdds):
            return self._combine(lambda: _side_by_side(rdds), itertools.chain.from_iterable, self.partitioner)
        return self._combine(
            lambda: [[source] for rdd in rdds for source in rdd._sources()], itertools.chain.from_iterable
        )

    def union(self, other: RDD) -> RDD:
        return self._union([self, other])

    def _defaultReducePartitions(self) -> int:
        return max(super()._defaultReducePartitions(), 1)

    def cartesian(self, other: RDD) -> RDD:
        def pairs(sides: Iterator[Iterable[Any]]) -> Iterable[Any]:
            right = list(next(sides))
            return ((left, item) for left in next(sides) for item in right)

        return self._combine(lambda: [[right, left] for left in self._sources() for right in other._sources()], pairs)

    def zip(self, other: RDD) -> RDD:
        if self.getNumPartitions() != other.getNumPartitions():
            raise ValueError("Can only zip with RDD which has the same number of partitions")
        return self._combine(
            lambda: _side_by_side([self, other]), lambda sides: zip(list(next(sides)), next(sides), strict=True)
        )

    def coalesce(self, numPartitions: int, shuffle: bool = False) -> RDD:
        if shuffle or numPartitions < 1:
            numbered = self.mapPartitionsWithIndex(lambda index, items: enumerate(items, index))
            return numbered._shuffle(numPartitions, int).values()

        def layout() -> list[list[Source]]:
            sources = self._sources()
            count = min(numPartitions, len(sources))
            return [sources[i * len(sources) // count : (i + 1) * len(sources) // count] for i in range(count)]

        return self._combine(layout, itertools.chain.from_iterable)

    def persist(self, storageLevel: StorageLevel = StorageLevel.MEMORY_ONLY) -> RDD:
        self.is_cached, self._level = True, storageLevel
        return self

    def unpersist(self, blocking: bool = False) -> RDD:
        self.is_cached, self._level = False, StorageLevel.NONE
        if not self.is_checkpointed:
            self._cache = None
        return self

    def getStorageLevel(self) -> StorageLevel:
        return self._level

    def checkpoint(self) -> None:
        self.is_checkpointed = True

    def isCheckpointed(self) -> bool:
        return self.is_checkpointed and self._cache is not None

    localCheckpoint, isLocallyCheckpointed = checkpoint, isCheckpointed

    def name(self) -> str | None:
        return self._name

    def setName(self, name: Any) -> RDD:
        self._name = name
        return self

    def saveAsTextFile(self, path: str, compressionCodecClass: str | None = None) -> None:
        """The folder appears whole or not at all."""
        if compressionCodecClass:
            raise NotImplementedError("miter does not support a compression codec in RDD.saveAsTextFile.")
        target = absolute(path)
        if is_remote(target):
            lines = self.map(lambda item: (item.decode() if isinstance(item, bytes) else str(item),))
            lines.toDF("value string").write.text(target)
            return
        if os.path.exists(target):
            raise FileExistsError(f"Output directory {target} already exists")
        staging = os.path.join(os.path.dirname(target), f".miter-{secrets.token_hex(8)}")

        def write(index: int, items: Iterator[Any]) -> list[Any]:
            with open(os.path.join(staging, f"part-{index:05}"), "wb") as file:
                file.writelines((item if isinstance(item, bytes) else str(item).encode()) + b"\n" for item in items)
                file.flush()
                os.fsync(file.fileno())
            return []

        os.makedirs(staging)
        try:
            self.mapPartitionsWithIndex(write).collect()
            open(os.path.join(staging, "_SUCCESS"), "wb").close()
            os.rename(staging, target)
        finally:
            shutil.rmtree(staging, ignore_errors=True)

    def toDF(self, schema: Any = None, sampleRatio: float | None = None) -> DataFrame:
        session = self.ctx._session
        if isinstance(schema, str):
            schema = session._parse_ddl(schema)
        if not isinstance(schema, DataType):
            schema = session.createDataFrame(self.take(SCHEMA_SAMPLE_ROWS), schema).schema
        rows = self if isinstance(schema, StructType) else self.map(lambda value: (value,))
        fields = schema if isinstance(schema, StructType) else StructType().add("value", schema)

        def finish(index: int, items: Iterator[Any]) -> Iterator[pa.RecordBatch]:
            while chunk := list(itertools.islice(items, FRAME_BATCH_ROWS)):
                yield from LocalDataToArrowConversion.convert(chunk, fields, False).to_batches()

        return run_stage(session, rows._stage(), range(self.getNumPartitions()), finish, fields)


def _appended(values: list[Any], value: Any) -> list[Any]:
    values.append(value)
    return values


def _fast_hash(key: Any) -> int:
    """PySpark's portable_hash, without its look at the environment for each key."""
    if isinstance(key, tuple):
        value = 0x345678
        for member in key:
            value = (value ^ _fast_hash(member)) * 1000003 & sys.maxsize
        return value ^ len(key)
    return 0 if key is None else hash(key)


def _side_by_side(rdds: Sequence[RDD]) -> list[list[Source]]:
    return [[(rdd, index) for rdd in rdds] for index in range(rdds[0].getNumPartitions())]


def of_frame(frame: DataFrame) -> RDD:
    """DataFrame.rdd. The query runs once, when its partitions are first counted or read."""

    def pickled(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        index = TaskContext.get().partitionId()
        make = Row(*names)
        rows = (row for batch in batches for row in map(make, *map(to_objects, batch.columns)))
        return store_batches(index, blobs_of(index, rows))

    @functools.cache
    def store() -> Store:
        return Store(frame.mapInArrow(pickled, STORE_DDL).localCheckpoint())

    names = frame.columns
    rows = RDD(
        frame.sparkSession.sparkContext,
        lambda: 1 + (store().frame.groupBy().max("part").first()[0] or 0),
        lambda: stage_of_store(store()),
    )
    count = getattr(frame._plan, "_num_partitions", None) or getattr(frame._plan, "num_partitions", None)
    return rows.coalesce(count, shuffle=getattr(frame._plan, "_shuffle", True)) if count else rows
