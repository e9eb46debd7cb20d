"""The queries derived from TPC-DS give DuckDB's rows."""

import os
from pathlib import Path

import pytest

from bench import tpcds, tpch
from bench.answers import MITER_TOLERANCE, difference
from bench.engines import Limits, Miter
from bench.peers import duckdb_peer

pytestmark = pytest.mark.skipif(
    tpch.texts_folder("tpcds") is None or not tpcds.GENERATOR.exists(), reason="needs pysail and tpcgen-cli"
)
# Small enough for every run of the tests. The benchmarks check the answers at scales 1 and 10.
SCALE = 0.2


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return tmp_path_factory.mktemp("tpcds")


@pytest.mark.parametrize("name", tpcds.QUERY_NAMES)
def test_gives_duckdb_answer(name, data):
    query = tpcds.load(name, data, SCALE, seed=0)
    expected = duckdb_peer(query, 2, data)()
    _, rows = Miter(Path(os.environ.get("MITER", "build/miter")), Limits(4, 120)).run(query, data)
    assert difference(rows, expected, MITER_TOLERANCE) is None
