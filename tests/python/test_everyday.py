"""The benchmark's everyday queries give DuckDB's rows."""

import pytest

from bench import everyday, tpch
from bench.answers import MITER_TOLERANCE, difference
from bench.engines import Limits, Miter
from bench.peers import duckdb_peer

pytestmark = pytest.mark.skipif(
    tpch.texts_folder() is None or not tpch.GENERATOR.exists(), reason="needs pysail and tpchgen-cli"
)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return tmp_path_factory.mktemp("everyday")


@pytest.mark.parametrize("name", everyday.QUERY_NAMES)
def test_gives_duckdb_answer(miter, name, data):
    query = everyday.load(name, data, 0.01, seed=0)
    _, rows = Miter(miter.path, Limits(4, 120)).run(query, data)
    assert difference(rows, duckdb_peer(query, 2, data)(), MITER_TOLERANCE) is None
