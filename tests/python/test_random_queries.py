"""A slice of the random queries, over small tables and large ones. `make test-queries` runs 100,000."""

import pytest
from random_queries.compare import Trial


@pytest.mark.parametrize("seed", [pytest.param(0, marks=pytest.mark.sanitized), 1, 2, 7])
def test_gives_duckdb_rows_in_every_mode(miter, tmp_path, seed):
    with Trial(miter.path, seed, tmp_path) as trial:
        differences = trial.differences()
    assert not differences, "\n".join(map(str, differences[:5]))
    assert trial.counts["left out"] < 0.15 * trial.counts["queries"]
    assert trial.counts["with rows"] > 0.5 * trial.counts["queries"]
