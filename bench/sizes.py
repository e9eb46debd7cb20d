"""Times each script of shapes.py at a quarter of its size and at all of it: python -m bench.sizes [SHAPE...]

Growth of 4 is linear, and of 16 quadratic. Times are of the processor, summed over threads.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.shapes import SHAPES, Script

MITER = Path(os.environ.get("MITER", "build/miter")).resolve()
MOST_SECONDS = 120


def measure(script: Script) -> tuple[float, int, str]:
    """Seconds, peak megabytes, and what went wrong."""
    sql, expected = script
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as output:
        Path(folder, "script.sql").write_text(sql)
        command = ["prlimit", f"--cpu={MOST_SECONDS}", str(MITER), "sql", "--format", "csv", "-f", "script.sql"]
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        output.seek(0)
        text = output.read()
    is_right = text.splitlines()[1:] == [",".join(map(str, expected))]
    problem = "" if is_right else f"status {status}: {text[:100]!r}"
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss >> 10, problem


def main() -> int:
    print(f"{'shape':26}{'size':>8}{'ms':>8}{'MB':>6}{'growth':>8}")
    problems = 0
    for name in sys.argv[1:] or SHAPES:
        shape, size = SHAPES[name]
        (quarter, _, _), (seconds, megabytes, problem) = measure(shape(size // 4)), measure(shape(size))
        print(f"{name:26}{size:8}{seconds * 1000:8.0f}{megabytes:6}{seconds / quarter:8.1f} {problem}", flush=True)
        problems += bool(problem)
    return problems > 0


if __name__ == "__main__":
    sys.exit(main())
