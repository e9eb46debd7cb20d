"""How an RDD's partitions run on the engine.

Between stages the items lie in the server, as a Store: rows of (part, sequence, data), where data is a pickled list.
They count against its memory budget and spill past it. A stage is a grouped map with one group per task: the engine
joins the stores to the tasks that read them, sorts the rows, and streams each task's rows through a worker.
"""

from __future__ import annotations

import itertools
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from pyspark import TaskContext, cloudpickle

if TYPE_CHECKING:
    from pyspark.sql.connect.dataframe import DataFrame
    from pyspark.sql.connect.session import SparkSession

STORE_SCHEMA = pa.schema([("part", pa.int64()), ("sequence", pa.int64()), ("data", pa.binary())])
STORE_DDL = "part LONG, sequence LONG, data BINARY"
BLOB_BYTES = 16 << 10  # The engine's batches have thousands of rows, so each stays small.
OUTPUT_BYTES = 1 << 20
ITERATOR_OF_ARROW_GROUPS = 215

Blobs = Iterable[tuple[int, bytes]]  # Each with its part.
_store_numbers = itertools.count()


@dataclass
class Store:
    frame: DataFrame
    number: int = field(default_factory=_store_numbers.__next__)


class Inputs:
    """The parts of stores that one task reads. They arrive one after another, so they are asked for in that order."""

    def __init__(self, reads: Sequence[tuple[int, int]], batches: Iterable[pa.RecordBatch]) -> None:
        self._reads, self._next_slot = reads, 0
        self._rows = (row for batch in batches for row in zip(batch["slot"].to_pylist(), batch["data"], strict=True))
        self._row = next(self._rows, None)

    def _blobs(self, slot: int) -> Iterator[bytes]:
        while self._row and self._row[0] <= slot:
            row, self._row = self._row, next(self._rows, None)
            if row[0] == slot:
                yield row[1].as_buffer()

    def items(self, store_number: int, part: int) -> Iterator[Any]:
        slot = self._reads.index((store_number, part), self._next_slot)
        self._next_slot = slot + 1
        return itertools.chain.from_iterable(map(pickle.loads, self._blobs(slot)))


@dataclass
class Stage:
    """How to compute each partition of an RDD. Only `compute` goes to the workers."""

    compute: Callable[[int, Inputs], Iterable[Any]]
    reads: Callable[[int], list[tuple[Store, int]]] = lambda index: []


def stage_of_store(store: Store) -> Stage:
    number = store.number
    return Stage(lambda index, inputs: inputs.items(number, index), lambda index: [(store, index)])


def dump(items: list[Any]) -> bytes:
    """The plain pickler is far faster, but cannot write what only the job's script defines."""
    try:
        return pickle.dumps(items, pickle.HIGHEST_PROTOCOL)
    except (pickle.PicklingError, AttributeError):
        return cloudpickle.dumps(items)


def blobs_of(part: int, items: Iterable[Any]) -> Blobs:
    items, count = iter(items), 16
    while chunk := list(itertools.islice(items, count)):
        blob = dump(chunk)
        count = max(1, min(2 * count, len(chunk) * BLOB_BYTES // len(blob)))
        yield part, blob


def shuffled_blobs(items: Iterable[Any], part_count: int, part_of: Callable[[Any], int]) -> Blobs:
    """`part_of` takes the first member of each item."""
    buckets: list[list[Any]] = [[] for _ in range(part_count)]
    items, count = iter(items), 16
    while True:
        for item in itertools.islice(items, count * part_count):
            key, value = item
            buckets[part_of(key) % part_count].append((key, value))
        blobs = [(part, dump(bucket)) for part, bucket in enumerate(buckets) if bucket]
        if not blobs:
            return
        yield from blobs
        count = max(1, min(2 * count, count * part_count * BLOB_BYTES // sum(len(blob) for _, blob in blobs)))
        for bucket in buckets:
            bucket.clear()


def store_batches(task: int, blobs: Blobs) -> Iterator[pa.RecordBatch]:
    numbered = ((part, task << 32 | index, blob) for index, (part, blob) in enumerate(blobs))
    while rows := list(itertools.islice(numbered, OUTPUT_BYTES // BLOB_BYTES)):
        yield pa.record_batch(list(zip(*rows, strict=True)), schema=STORE_SCHEMA)


def _task_rows(session: SparkSession, reads: dict[int, list[tuple[Store, int]]], order: Sequence[int]) -> DataFrame:
    """Rows of (task, slot, sequence, data): one without data for each task, and those of all that it reads."""
    from pyspark.sql.connect import functions, plan
    from pyspark.sql.connect.dataframe import DataFrame

    def local(rows: list[tuple[int, ...]], names: list[str]) -> plan.LogicalPlan:
        return plan.LocalRelation(pa.table([pa.array(column, pa.int64()) for column in zip(*rows, strict=True)], names))

    names = [functions.col(name) for name in ("task", "slot", "sequence", "data")]
    rows = plan.Project(
        local([(task, -1, 0) for task in range(len(order))], ["task", "slot", "sequence"]),
        [*names[:3], functions.lit(b"").alias("data")],
    )
    stores = {store.number: store for own in reads.values() for store, _ in own}
    wanted: dict[int, list[tuple[int, ...]]] = {number: [] for number in stores}
    for task, index in enumerate(order):
        for slot, (store, part) in enumerate(reads[index]):
            wanted[store.number].append((task, slot, part))
    for number, store in stores.items():
        readers = plan.Hint(local(wanted[number], ["task", "slot", "part"]), "broadcast", [])
        joined = plan.Project(plan.Join(store.frame._plan, readers, "part", "inner"), names)
        rows = plan.SetOperation(rows, joined, "union", is_all=True)
    return DataFrame(rows, session)


def run_stage(
    session: SparkSession,
    stage: Stage,
    partitions: Sequence[int],
    finish: Callable[[int, Iterator[Any]], Iterable[pa.RecordBatch]],
    schema: Any,
) -> DataFrame:
    """The DataFrame of what `finish` makes of each of the partitions, in their order."""
    from pyspark.sql.connect import functions, plan
    from pyspark.sql.connect.dataframe import DataFrame
    from pyspark.sql.connect.udf import UserDefinedFunction

    if not partitions:
        return session.createDataFrame([], schema)
    reads = {index: stage.reads(index) for index in partitions}
    numbered = {index: [(store.number, part) for store, part in own] for index, own in reads.items()}
    compute = stage.compute

    def task(key: tuple[pa.Scalar], batches: Iterator[pa.RecordBatch]) -> Iterable[pa.RecordBatch]:
        index = TaskContext._getOrCreate()._partitionId = partitions[key[0].as_py()]
        return finish(index, iter(compute(index, Inputs(numbered[index], batches))))

    function = UserDefinedFunction(task, schema, evalType=ITERATOR_OF_ARROW_GROUPS)
    grouped = plan.GroupMap(_task_rows(session, reads, partitions)._plan, [functions.col("task")], function, [])
    message = grouped.plan(session.client)
    message.group_map.sorting_expressions.extend(
        functions.col(name).to_plan(session.client) for name in ("slot", "sequence")
    )
    node = plan.CachedRelation(message)
    node._source = grouped  # The server keeps a store only while its plan is alive here.
    return DataFrame(node, session)
