"""Finds PySpark's docstrings, and runs the examples of one."""

import doctest
import importlib
import re
import signal
from pathlib import Path
from typing import Any, NamedTuple

MODULES = {
    "functions": "connect.functions.builtin",
    "DataFrame": "dataframe",
    "Column": "column",
    "Window": "window",
    "GroupedData": "connect.group",
    "Readers and writers": "connect.readwriter",
    "Catalog": "connect.catalog",
}
# The flags with which PySpark runs them.
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE | doctest.IGNORE_EXCEPTION_DETAIL
LIMIT_SECONDS = 60


class Docstring(NamedTuple):
    module: str
    name: str
    test: doctest.DocTest


class Outcome(NamedTuple):
    reason: str = ""  # Empty if every example passed.
    detail: str = ""


def find() -> list[Docstring]:
    """Those that have an example to run and are not left out."""
    left_out = Path(__file__).with_name("left_out.txt").read_text().splitlines()
    found = []
    for title, module in MODULES.items():
        prefix = f"pyspark.sql.{module}"
        for test in doctest.DocTestFinder().find(importlib.import_module(prefix)):
            name = ("functions." if title == "functions" else "") + test.name.removeprefix(f"{prefix}.")
            if name not in left_out and any(not example.options.get(doctest.SKIP) for example in test.examples):
                found.append(Docstring(title, name, test))
    return found


def error_reason(error: BaseException) -> str:
    text = str(error).strip().partition("\n")[0]
    if not text.startswith("["):
        text = f"{type(error).__name__}: {text}"
    return re.split(r"\. |\.$| SQLSTATE", text)[0][:110]


def difference(want: str, got: str) -> str:
    if "Plan ==" in want:
        return "prints another plan"
    if want.startswith("Traceback"):
        return "raises no error"
    headers = [re.findall(r"^\|.*", text.replace(" ", ""), re.MULTILINE)[:1] for text in (want, got)]
    if all(headers) and not doctest.OutputChecker().check_output(headers[0][0], headers[1][0], FLAGS):
        return "other column names"
    return "another order of rows" if sorted(want.split()) == sorted(got.split()) else "other output"


def run(test: doctest.DocTest, spark: Any) -> Outcome:
    """Stops at the first example that fails."""
    test.globs["spark"] = spark
    # KeyboardInterrupt is the one exception that doctest lets through.
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(LIMIT_SECONDS)
    try:
        doctest.DebugRunner(optionflags=FLAGS, verbose=False).run(test)
    except doctest.DocTestFailure as failure:
        example = failure.example
        return Outcome(difference(example.want, failure.got), f"{example.source}{example.want}Got:\n{failure.got}")
    except doctest.UnexpectedException as failure:
        return Outcome(error_reason(failure.exc_info[1]), f"{failure.example.source}{str(failure.exc_info[1])[:400]}\n")
    except KeyboardInterrupt:
        if signal.alarm(0):
            raise
        return Outcome("time limit")
    finally:
        signal.alarm(0)
    return Outcome()
