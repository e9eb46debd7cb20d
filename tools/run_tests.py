"""Runs the checks and tests, or the steps named as arguments, from the project's root. The last line adds them up."""

import os
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

Counts = Counter[str]
RELEASE, SANITIZED, THREAD_SANITIZED = Path("build"), Path("build/sanitize"), Path("build/tsan")
SCENARIOS = "tests/faults/scenarios.sql"
CORES = len(os.sched_getaffinity(0))
STORE_TESTS = sorted(Path("tests/cluster").glob("test_store_*.py"))
SHOWN_LINES = 200
THREADED_MODES = ("many_threads", "shuffle_hash", "merge", "spill")
THREADED_TESTS = "test_threads or (test_server and (many_clients or interrupt or isolated or worker or cache))"


def counts_in(output: str) -> Counts:
    """From cmocka's lines, or from a last line such as pytest's."""
    marks = {"OK": "passed", "SKIPPED": "skipped"}
    counts = Counter(marks[mark] for mark in re.findall(r"^\[ +(OK|SKIPPED) +\] \w+$", output, re.MULTILINE))
    last_line = output.strip().rpartition("\n")[2]
    return counts + Counter({word: int(n) for n, word in re.findall(r"(\d+) (passed|failed|skipped)", last_line)})


def run(*command: str | Path, **environment: str) -> Counts:
    """A command that counts no tests of its own is one test."""
    try:
        done = subprocess.run(
            command,
            env=os.environ | environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
    except FileNotFoundError:
        print(f"FAILED: there is no {command[0]}")
        return Counter(failed=1)
    counts = counts_in(done.stdout)
    if done.returncode != 0:
        print(f"FAILED: {' '.join(map(str, command))[:200]} {environment or ''}")
        print(*done.stdout.splitlines()[-SHOWN_LINES:], sep="\n", flush=True)
        counts["failed"] = max(counts["failed"], 1)
    elif counts["skipped"]:
        print(*(line for line in done.stdout.splitlines() if "SKIPPED" in line), sep="\n", flush=True)
    return counts or Counter(passed=1)


def in_parallel(jobs: Sequence[Callable[[], Counts]]) -> Counts:
    with ThreadPoolExecutor(CORES) as pool:
        return sum(pool.map(lambda job: job(), jobs), Counter())


def as_one(counts: Counts) -> Counts:
    return Counter(failed=1) if counts["failed"] else Counter(passed=1)


def c_files(pattern: str) -> list[Path]:
    return sorted(path for folder in ("src", "include", "tests") for path in Path(folder).rglob(pattern))


def python(*arguments: str, **environment: str) -> Counts:
    return run(sys.executable, *arguments, **environment)


def check_format() -> Counts:
    return run("clang-format", "--dry-run", "--Werror", *c_files("*.[ch]")) + python("-m", "ruff", "format", "--check")


def check_python() -> Counts:
    return as_one(python("-m", "ruff", "check")) + python("-m", "mypy")


def configure(folder: Path, *options: str) -> Counts:
    return run("cmake", "-S", ".", "-B", folder, "-G", "Ninja", *options)


def build(folder: Path, *options: str, targets: Sequence[str] = ("all", "unit_tests", "sql_tests")) -> Counts:
    return as_one(configure(folder, *options) + run("cmake", "--build", folder, "-j", str(CORES), "--target", *targets))


def check_tidy() -> Counts:
    configured = configure(RELEASE) + run("cmake", "--build", RELEASE, "--target", "messages")
    jobs = [partial(run, "clang-tidy", "--quiet", "-p", RELEASE, path) for path in c_files("*.c")]
    return as_one(configured + in_parallel(jobs))


def test_native(folder: Path, **environment: str) -> Counts:
    programs = [folder / source.stem for source in sorted(Path("tests/unit").glob("*_test.c"))]
    scripts: list[str | Path] = ["--examples", *sorted(Path("tests/sql").glob("*.test"))]
    jobs = [partial(run, folder / "sql_tests", script, **environment) for script in scripts]
    return in_parallel(jobs + [partial(run, program, **environment) for program in programs])


def test_python(folder: Path, *arguments: str) -> Counts:
    options = ("-q", "-rfEs", "--tb=short", "--numprocesses", str(min(CORES, 4)), "--dist", "loadfile")
    return python("-m", "pytest", *options, *arguments, MITER=str((folder / "miter").resolve()))


SANITIZE = ("-DCMAKE_BUILD_TYPE=Debug", "-DMITER_SANITIZE=ON")


def test_sanitized() -> Counts:
    built = build(SANITIZED, *SANITIZE)
    return built + test_native(SANITIZED) + test_python(SANITIZED, "-m", "sanitized")


def test_faults() -> Counts:
    """A sample of `make test-faults`, and the inputs with which `make fuzz` once found a fault."""
    built = build(SANITIZED, *SANITIZE, targets=("fault_tests", "fuzz"))
    sample = partial(run, SANITIZED / "fault_tests", SCENARIOS, "--sample", "12")
    return built + in_parallel([sample, partial(python, "tests/fuzz/run.py", str(SANITIZED / "fuzz"))])


def test_thread_sanitized() -> Counts:
    folder = THREAD_SANITIZED
    options = ("-DCMAKE_BUILD_TYPE=Debug", "-DMITER_SANITIZE_THREADS=ON")
    built = build(folder, *options, targets=("miter", "sql_tests", "fault_tests"))
    os.environ["TSAN_OPTIONS"] = "halt_on_error=1"
    scripts = sorted(Path("tests/sql").glob("*.test"))
    jobs = [partial(run, folder / "sql_tests", "--mode", mode, *scripts) for mode in THREADED_MODES]
    jobs.append(partial(run, folder / "fault_tests", SCENARIOS, "--threads", "4", "--sample", "4"))
    return built + in_parallel(jobs) + test_python(folder, "-k", THREADED_TESTS)


STEPS: dict[str, Callable[[], Counts]] = {
    "format": check_format,
    "lint": check_python,
    "layers": lambda: python("tools/check_layers.py"),
    "tidy": check_tidy,
    "build": lambda: build(RELEASE, "-DCMAKE_BUILD_TYPE=Release"),
    "native": lambda: test_native(RELEASE),
    "avx2": lambda: test_native(RELEASE, MITER_CPU="avx2"),
    "portable": lambda: test_native(RELEASE, MITER_CPU="portable"),
    "pytest": lambda: test_python(RELEASE),
    "stores": lambda: test_python(RELEASE, "-m", "not real_server", *map(str, STORE_TESTS)),
    "sanitize": test_sanitized,
    "faults": test_faults,
}
# These run only when they are named.
SLOW_STEPS: dict[str, Callable[[], Counts]] = {"tsan": test_thread_sanitized}


def summary(counts: Counts) -> str:
    return f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped"


def main() -> int:
    names = sys.argv[1:] or list(STEPS)
    steps = STEPS | SLOW_STEPS
    if not set(names) <= set(steps):
        raise SystemExit(f"The steps are: {' '.join(steps)}")
    total: Counts = Counter()
    for name in names:
        start = time.monotonic()
        counts = steps[name]()
        print(f"{name}: {summary(counts)} in {time.monotonic() - start:.0f} s", flush=True)
        total += counts
    print(summary(total))
    return total["failed"] > 0


if __name__ == "__main__":
    sys.exit(main())
