"""The 22 queries derived from TPC-H give DuckDB's rows, in its order."""

import os
from pathlib import Path

import pytest

from bench import tpch
from bench.answers import MITER_TOLERANCE, difference
from bench.engines import Limits, Miter
from bench.peers import duckdb_peer

pytestmark = pytest.mark.skipif(
    tpch.texts_folder() is None or not tpch.GENERATOR.exists(), reason="needs pysail and tpchgen-cli"
)
SCALE = 0.1


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return tmp_path_factory.mktemp("tpch")


@pytest.mark.sanitized
@pytest.mark.parametrize("name", tpch.QUERY_NAMES)
def test_gives_duckdb_answer(name, data):
    query = tpch.load(name, data, SCALE, seed=0)
    expected = duckdb_peer(query, 2, data)()
    _, rows = Miter(Path(os.environ.get("MITER", "build/miter")), Limits(4, 120)).run(query, data)
    # Q11 alone does not order its ties.
    assert difference(rows, expected, MITER_TOLERANCE, ordered=name != "q11") is None
