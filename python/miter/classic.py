"""Makes PySpark's Connect client behave as classic PySpark does, for scripts that were written without it in mind.

This module alone changes PySpark's own classes, several of them through private names.
"""

import contextlib
import copy
import functools
import os
import sys
import threading
from collections.abc import Callable, Mapping
from typing import Any

import pyspark
import pyspark.core.context
import pyspark.sql
from pyspark.sql.connect import plan
from pyspark.sql.connect.client import SparkConnectClient
from pyspark.sql.connect.dataframe import DataFrame
from pyspark.sql.connect.group import GroupedData
from pyspark.sql.connect.readwriter import DataFrameReader
from pyspark.sql.connect.session import SparkSession

from miter import hadoop, labels, rdd
from miter.context import SparkContext

TRANSFORMATIONS = {
    DataFrame: "select selectExpr filter where withColumn withColumns join crossJoin lateralJoin sort orderBy "
    "sortWithinPartitions union unionAll unionByName intersect intersectAll subtract exceptAll dropDuplicates "
    "drop_duplicates fillna dropna replace repartition repartitionByRange toDF to unpivot melt drop",
    GroupedData: "agg",
}
# Steps that see nothing of their input but its columns, unless they name a qualifier or an earlier DataFrame.
COLUMN_STEPS = (plan.Project, plan.Filter, plan.WithColumns, plan.WithColumnsRenamed)
LONG_CHAIN_STEPS = 32
FRAMES_PER_STEP = 4
_url = ""
_inside = threading.local()


def _connect() -> SparkSession:
    session = SparkSession(_url)
    session.client.set_retry_policies([])  # A private server that has gone will not come back.
    session.client.disable_reattachable_execute()
    return session


def get_session(options: Mapping[str, object]) -> SparkSession:
    with SparkSession._lock:
        session = SparkSession.getActiveSession() or SparkSession._get_default_session()
        if session is None:
            session = _connect()
            SparkSession._set_default_and_active_session(session)
    settings = {key: str(value) for key, value in options.items() if key != "spark.remote"}
    if settings:
        session.conf._set_all(settings, silent=False)
    return session


def _analyzed(method: Callable[..., DataFrame]) -> Callable[..., DataFrame]:
    """Raises an analysis error at the transformation that causes it. One that calls others is analyzed once."""

    @functools.wraps(method)
    def eager(*arguments: Any, **options: Any) -> DataFrame:
        if getattr(_inside, "transformation", False):
            return method(*arguments, **options)
        _inside.transformation = True
        try:
            frame = method(*arguments, **options)
        finally:
            _inside.transformation = False
        _keep_message(frame._plan)
        try:
            frame._cached_schema = _schema_of(frame._plan, frame._session.client)
        except pyspark.errors.AnalysisException as error:
            # The column may be an outer query's, which only that query can tell.
            if not (getattr(_inside, "may_be_subquery", False) and "COLUMN" in (error.getCondition() or "")):
                raise
        return frame

    return eager


def _schema_of(node: plan.LogicalPlan, client: Any) -> Any:
    """Analyzes the step alone where that gives the same answer. Errors always come from the whole plan."""
    node.plan(client)
    node._steps = getattr(node._child, "_steps", 0) + 1
    # PySpark walks a chain by recursion.
    sys.setrecursionlimit(max(sys.getrecursionlimit(), FRAMES_PER_STEP * node._steps))
    schema = None
    if node._steps > LONG_CHAIN_STEPS and (alone := _over_known_columns(node)):
        with contextlib.suppress(pyspark.errors.PySparkException):
            schema = client.schema(alone.to_proto(client))
    if schema is None:
        schema = client.schema(node.to_proto(client))
    # With a nested column, a.b could be its field or a qualified name, which only the whole plan can tell.
    if all(isinstance(field.dataType, pyspark.sql.types.AtomicType) for field in schema):
        node._flat_schema = schema.json()
    return schema


def _over_known_columns(node: plan.LogicalPlan) -> plan.LogicalPlan | None:
    """A copy of the step whose input is an empty table with the columns that its real input was found to have."""
    if not isinstance(node, COLUMN_STEPS) or not hasattr(node._child, "_flat_schema"):
        return None
    alone = copy.copy(node)
    del alone.plan  # Its kept message is that of the whole chain.
    alone._child = plan.LocalRelation(None, node._child._flat_schema)
    alone._child._root_plan_id = node._child._plan_id
    return alone


def _keep_message(node: plan.LogicalPlan) -> None:
    """The newest step of a chain keeps its message, so that the next need not build all the steps before it again."""
    build = type(node).plan

    def kept(client: Any) -> Any:
        if "_message" not in vars(node):
            node._message = build(node, client)
            if node._child:
                vars(node._child).pop("_message", None)
        return node._message

    node.plan = kept


def _outer(column: Any) -> Any:
    _inside.may_be_subquery = True
    return column


def _pin_schema(method: Callable[..., DataFrame]) -> Callable[..., DataFrame]:
    """Files whose schema is inferred from their text are read for it once, not by every later step."""

    @functools.wraps(method)
    def read(reader: DataFrameReader, source: plan.LogicalPlan) -> DataFrame:
        frame = method(reader, source)
        schema = frame.schema
        options = {key.lower(): str(value).lower() for key, value in getattr(source, "_options", {}).items()}
        if not getattr(source, "_schema", True) and (options.get("inferschema") == "true" or source._format == "json"):
            source._schema = schema.json()
        return frame

    return read


def _free_when_unused(method: Callable[..., DataFrame]) -> Callable[..., DataFrame]:
    """The server keeps a query over temporary views, bound to them as they are now, until its DataFrame has gone."""

    @functools.wraps(method)
    def sql(session: SparkSession, *arguments: Any, **options: Any) -> DataFrame:
        frame = method(session, *arguments, **options)
        message = frame._plan.plan(session.client)
        if message.HasField("cached_remote_relation"):
            return DataFrame(plan.CachedRemoteRelation(message.cached_remote_relation.relation_id, session), session)
        return frame

    return sql


def _table(reader: DataFrameReader, name: str, method: Callable[..., DataFrame] = DataFrameReader.table) -> DataFrame:
    return method(reader, name) if reader._options else reader._client.sql("TABLE IDENTIFIER(?)", [name])


def _take_rdds(method: Callable[..., DataFrame]) -> Callable[..., DataFrame]:
    @functools.wraps(method)
    def create(session: SparkSession, data: Any, schema: Any = None, *others: Any, **options: Any) -> DataFrame:
        if isinstance(data, rdd.RDD):
            return data.toDF(schema)
        return method(session, data, schema, *others, **options)

    return create


def _labelled(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def make_request(*arguments: Any, **options: Any) -> Any:
        request = method(*arguments, **options)
        request.tags.append(labels.tag())
        return request

    return make_request


def _new_session(session: SparkSession) -> SparkSession:
    return _connect()


def install(url: str) -> None:
    """From now on every way to start Spark in this process gives a session on the server at the URL."""
    global _url
    if _url:
        return
    _url = url
    os.environ["SPARK_CONNECT_MODE_ENABLED"] = "1"
    classic = pyspark.sql.SparkSession
    classic.Builder._validate_startup_urls = lambda builder: None
    classic.Builder.getOrCreate = lambda builder: get_session(builder._options)
    classic.__new__ = pyspark.sql.SQLContext.__new__ = lambda *arguments, **options: get_session({})
    pyspark.SparkContext = pyspark.core.context.SparkContext = SparkContext
    SparkContext._get_session = staticmethod(get_session)

    for owner, names in TRANSFORMATIONS.items():
        for name in names.split():
            setattr(owner, name, _analyzed(getattr(owner, name)))
    pyspark.sql.connect.column.Column.outer = _outer
    DataFrameReader._df = _pin_schema(DataFrameReader._df)
    DataFrameReader.table = _table
    SparkConnectClient._execute_plan_request_with_metadata = _labelled(
        SparkConnectClient._execute_plan_request_with_metadata
    )
    DataFrame.rdd = property(rdd.of_frame)
    SparkSession.sql = _free_when_unused(SparkSession.sql)
    SparkSession.createDataFrame = _take_rdds(SparkSession.createDataFrame)
    SparkSession.newSession = _new_session
    SparkSession.sparkContext = SparkSession._sc = property(SparkContext._of_session)
    SparkSession._jvm = hadoop.JVM
    SparkSession._jsc = hadoop.JavaContext()
