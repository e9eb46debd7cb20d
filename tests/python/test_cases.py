"""Statements with the types, rows and error classes that Spark 4.1.2 gives them."""

import json
import os
from pathlib import Path

import pytest

PATH = Path(os.environ.get("MITER_SHARED", "../shared")) / "cases.jsonl"
CASES = [json.loads(line) for line in PATH.read_text().splitlines()] if PATH.exists() else []
MISSING = [pytest.param(None, marks=pytest.mark.skip(reason=f"needs {PATH}"))]


@pytest.mark.sanitized
@pytest.mark.parametrize("case", [pytest.param(case, id=case["id"]) for case in CASES] or MISSING)
def test_gives_spark_answer(miter, case):
    if "error" in case:
        assert miter.error(case["sql"]).startswith((f"[{case['error']}]", f"[{case['error']}."))
        return
    assert [row[1] for row in miter.rows("DESCRIBE QUERY " + case["sql"])] == case["types"]
    assert miter.rows(case["sql"]) == case["rows"]
