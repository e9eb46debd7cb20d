"""Runs PySpark programs on miter, without Java."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def session(conf: Mapping[str, object] | None = None, *, memory: str | None = None) -> SparkSession:
    """A SparkSession on a private miter server, which ends with this process. Later calls give the same session.

    `conf` holds settings. `memory` is the server's budget, such as "8g", and counts only in the first call.
    """
    from miter import classic, server

    classic.install(server.start(["--memory", memory] if memory else []))
    return classic.get_session(conf or {})
