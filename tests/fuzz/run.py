"""Fuzzes each target in turn, or replays the inputs that once found a fault."""

import argparse
import hashlib
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from seeds import SEEDS

REGRESSIONS = Path(__file__).parent / "regressions"
LONGEST_INPUT = {"sql": 4000, "connect": 8000, "parquet": 16000, "snappy": 16000, "zstd": 8000, "arrow": 8000}
SKIPPED_STATUS = 77
# A confined target cannot start the symbolizer. It gets none of our environment, which may hold secrets.
ENVIRONMENT = {
    "ASAN_OPTIONS": "symbolize=0:malloc_context_size=8:quarantine_size_mb=32:handle_abort=1",
    "UBSAN_OPTIONS": "symbolize=0:print_stacktrace=1",
}


def with_symbols(program, report):
    frame = re.compile(rf"0x\w+ +\({re.escape(str(program))}\+(0x\w+)\).*")
    addresses = [address for address in frame.findall(report)]
    command = ["addr2line", "--functions", "--pretty-print", "--basenames", "-e", program]
    places = iter(
        subprocess.run(command, input="\n".join(addresses), capture_output=True, text=True).stdout.split("\n")
    )
    return frame.sub(lambda _: next(places), report)


def start(program, target, scratch, *arguments):
    """The status and the output. The program runs in scratch/work."""
    command = [program, f"--target={target}", f"--scratch={scratch}", "-detect_leaks=0", "-timeout=300", *arguments]
    with (scratch / "log").open("w") as log:
        done = subprocess.run(command, env=ENVIRONMENT, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    output = (scratch / "log").read_text(errors="replace")
    if done.returncode:
        print(with_symbols(program, "\n".join(re.sub(r"(?m)^#\d+\t.*\n", "", output).splitlines()[-150:])))
    return done.returncode, output


def replay(program, target, paths):
    with tempfile.TemporaryDirectory() as scratch:
        copies = [shutil.copy(path, scratch) for path in paths]
        status, _ = start(program, target, Path(scratch), *copies)
    return "skipped" if status == SKIPPED_STATUS else "failed" if status else "passed"


def processor_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def fuzz(program, target, seconds, extra):
    """The corpus stays in the build folder, so each run goes on from the last."""
    scratch, longest = program.parent / "fuzzing" / target, LONGEST_INPUT.get(target, 2000)
    if not (scratch / "corpus").exists():
        seeds = [seed for seed in SEEDS[target]() if len(seed) <= longest]
        (scratch / "corpus").mkdir(parents=True)
        for seed in seeds + [path.read_bytes() for path in REGRESSIONS.glob(f"{target}/*")]:
            (scratch / "corpus" / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    began, used = time.monotonic(), processor_seconds()
    options = [
        f"-max_total_time={seconds}",
        f"-max_len={longest}",
        f"-artifact_prefix={scratch}/",
        "-reload=0",
        "-print_funcs=0",
    ]
    status, output = start(program, target, scratch, *options, "-entropic_scale_per_exec_time=1", *extra, "../corpus")
    runs, edges = (re.findall(r"(?m)^#(\d+)\t.*cov: (\d+)", output) or [(0, 0)])[-1]
    wall, used = time.monotonic() - began, processor_seconds() - used
    print(f"{target}: {runs} inputs, {edges} edges, {wall:.0f} s, {used:.0f} s of processor time", flush=True)
    return "failed" if status else "passed"


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to libFuzzer.", allow_abbrev=False)
    parser.add_argument("program", type=lambda text: Path(os.path.abspath(text)))
    parser.add_argument("targets", nargs="*", help=" ".join(SEEDS))
    parser.add_argument("--seconds", type=int, help="to fuzz each target; without it the regressions are replayed")
    parser.add_argument("--input", nargs="+", help="files to replay in place of the regressions")
    options, extra = parser.parse_known_intermixed_args()
    results = []
    for target in options.targets or SEEDS:
        if options.seconds:
            results.append(fuzz(options.program, target, options.seconds, extra))
        elif paths := options.input or sorted(REGRESSIONS.glob(f"{target}/*")):
            results.append(replay(options.program, target, paths))
    print(", ".join(f"{results.count(word)} {word}" for word in ("passed", "failed", "skipped")))
    return "failed" in results


if __name__ == "__main__":
    sys.exit(main())
