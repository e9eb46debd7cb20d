"""Runs the examples in the installed PySpark's docstrings against a Spark Connect server, and counts those that pass.

python tools/conformance.py build/miter [--failures] [NAME...]    starts that program's server
python tools/conformance.py sc://localhost:PORT                   uses a running one, such as Spark's or Sail's
"""

import argparse
import contextlib
import doctest
import importlib
import io
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

MODULES = [
    "connect.functions.builtin",
    "dataframe",
    "column",
    "window",
    "connect.group",
    "connect.readwriter",
    "connect.catalog",
]
FLAGS = (
    doctest.ELLIPSIS
    | doctest.NORMALIZE_WHITESPACE
    | doctest.IGNORE_EXCEPTION_DETAIL
    | doctest.REPORT_ONLY_FIRST_FAILURE
)
# Docstrings that need streaming, the JVM, RDDs or files that the package lacks.
LEFT_OUT = (
    "readStream",
    "writeStream",
    "withWatermark",
    "sparkContext",
    ".rdd",
    "toJSON",
    "test_support",
    "registerJava",
)


@contextlib.contextmanager
def server(target: str) -> Iterator[str]:
    if target.startswith("sc://"):
        yield target
        return
    environment = os.environ | {"PYSPARK_PYTHON": sys.executable}
    command = [target, "serve", "--private", "--port", "0"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
    ) as process:
        assert process.stdout
        yield process.stdout.readline().strip()


def docstrings(module_name: str, names: list[str]) -> Iterator[doctest.DocTest]:
    module = importlib.import_module(f"pyspark.sql.{module_name}")
    for test in doctest.DocTestFinder().find(module):
        sources = "".join(example.source for example in test.examples if not example.options.get(doctest.SKIP))
        if (
            sources
            and not any(word in sources for word in LEFT_OUT)
            and (not names or test.name.split(".")[-1] in names)
        ):
            yield test


def failure_of(test: doctest.DocTest, url: str) -> str:
    from pyspark.sql import SparkSession

    spark = test.globs["spark"] = SparkSession.builder.remote(url).getOrCreate()
    spark.client.set_retry_policies([])
    spark.client.disable_reattachable_execute()  # With it, PySpark can deadlock when it collects an old session.
    report = io.StringIO()
    doctest.DocTestRunner(optionflags=FLAGS).run(test, out=report.write)
    spark.stop()
    return report.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("target")
    parser.add_argument("names", nargs="*")
    parser.add_argument("--failures", action="store_true", help="print each docstring's first failure")
    options = parser.parse_intermixed_args()
    target = options.target if options.target.startswith("sc://") else str(Path(options.target).resolve())
    os.environ.update(TZ="UTC", SPARK_CONNECT_MODE_ENABLED="1")
    time.tzset()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        with server(target) as url:
            for module in MODULES:
                tests, failed = list(docstrings(module, options.names)), []
                for test in tests:
                    failure = failure_of(test, url)
                    failed += [test.name.split(".")[-1]] if failure else []
                    print(failure if options.failures else "", end="", flush=True)
                print(
                    f"{module}: {len(tests) - len(failed)} of {len(tests)} pass. Failing: {' '.join(failed)}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
