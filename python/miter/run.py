"""miter run: a PySpark script, unchanged, on a private server."""

import argparse
import os
import runpy
import signal
import sys

from miter import server

# They size or place a cluster, and change nothing here.
IGNORED = ("deploy-mode", "driver-cores", "executor-cores", "executor-memory", "num-executors", "queue")
JVM_ONLY = ("class", "jars", "packages", "driver-class-path")
JVM_ADVICE = "miter runs no JVM code. Start `miter serve`, and connect with Spark's JVM Connect client."


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="miter run", allow_abbrev=False, description="Runs a PySpark script.")
    parser.add_argument("--conf", "-c", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--master", help="ray or ray://HOST:PORT for a cluster; local[N] sets the threads")
    parser.add_argument("--name")
    parser.add_argument("--py-files", default="", help="modules and zip files, separated by commas")
    parser.add_argument("--files", default="", help="files for SparkFiles.get, separated by commas")
    parser.add_argument("--memory", metavar="SIZE", help="the memory budget")
    parser.add_argument("--threads", metavar="N")
    parser.add_argument("--profile", metavar="FILE.html", help="where to save the profile page when the job ends")
    for name in ("driver-memory", *IGNORED, *JVM_ONLY):
        parser.add_argument(f"--{name}", help=argparse.SUPPRESS)
    parser.add_argument("job", metavar="JOB.py")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, metavar="ARGS")
    options = parser.parse_args()
    for name in JVM_ONLY:
        if getattr(options, name.replace("-", "_")):
            parser.error(f"--{name} is not supported: {JVM_ADVICE}")
    if options.job.endswith(".jar"):
        parser.error(f"{options.job} is a jar: {JVM_ADVICE}")
    if not os.path.isfile(options.job):
        parser.error(f"there is no file {options.job}")
    return options


def server_options(options: argparse.Namespace) -> list[str]:
    named = {"spark.app.name": options.name, "miter.threads": options.threads}
    settings = [f"{key}={value}" for key, value in named.items() if value] + options.conf
    flags = {"master": options.master, "memory": options.memory, "profile": options.profile}
    return [f"--{name}={value}" for name, value in flags.items() if value] + [f"--conf={one}" for one in settings]


def main() -> None:
    options = parse_arguments()
    sys.path[0] = os.path.dirname(os.path.abspath(options.job))
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        url = server.start(server_options(options))
    except RuntimeError as error:
        sys.exit(str(error))
    if server.page_url:
        print(f"Profile page: {server.page_url}", file=sys.stderr)

    from miter import classic, context

    classic.install(url)
    for path in filter(None, f"{options.py_files},{options.files}".split(",")):
        context.SparkContext.addFile(path)
    sys.argv = [options.job, *options.arguments]
    runpy.run_path(options.job, run_name="__main__")


if __name__ == "__main__":
    main()
