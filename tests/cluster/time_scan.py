"""Times a scan of every column of a Parquet table on the local disk, and on S3 with and without latency.

SeaweedFS and the proxy take their share of the same cores. The mock does little but send the same files, so it
comes nearer to a store on other machines. So does --apart, which gives the servers half the cores and miter the
other half, on the local disk too."""

import argparse
import os
import resource
import tempfile
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset as ds
import servers
from client import rows
from proxy import Proxy
from s3_mock import MappedItem, s3_mock
from stores import BUCKET

LATENCY_SECONDS = 0.03


def full_scan(table):
    """Decodes every value and does little with it."""
    sums = []
    for field in ds.dataset(table).schema:
        is_text = pa.types.is_string(field.type) or pa.types.is_string_view(field.type)
        function = "octet_length" if is_text else "unix_date" if pa.types.is_date(field.type) else ""
        sums.append(f"sum({function}(`{field.name}`))")
    return f"SELECT {', '.join(sums)} FROM parquet.`{{}}`"


def children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(store, sql, runs, cores):
    """The wall and processor seconds of the fastest run, and its rows."""
    results, servers_cores = [], os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)  # Of this thread alone, and so of what it starts.
    for _ in range(runs):
        start, used = time.monotonic(), children_seconds()
        answer = rows(store, sql)
        results.append((time.monotonic() - start, children_seconds() - used, answer))
    os.sched_setaffinity(0, servers_cores)
    return min(results)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="a Parquet file or folder, such as TPC-H's lineitem")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--mock-only", action="store_true")
    parser.add_argument("--apart", action="store_true")
    options = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))
    if options.apart:
        os.sched_setaffinity(0, cores[len(cores) // 2 :])
        cores = cores[: len(cores) // 2]
    table, sql = options.table.resolve(), full_scan(options.table)
    paths = sorted(table.rglob("*.parquet")) if table.is_dir() else [table]
    files = {f"t/{path.relative_to(table if table.is_dir() else table.parent)}": path for path in paths}

    def report(label, store, path="$/t"):
        seconds, processor, answer = measure(store, sql.format(path), options.runs, cores)
        assert answer == local[2], label
        print(
            f"{label:<24}{seconds:6.2f} s {seconds / local[0]:5.2f}x local   miter's CPU {processor:5.2f} s", flush=True
        )

    with s3_mock() as store:
        local = measure(store, sql.format(table), options.runs, cores)
        print(f"{'local':<24}{local[0]:6.2f} s {'':12}   miter's CPU {local[1]:5.2f} s", flush=True)
        for name, path in files.items():
            store.server.items[name] = MappedItem(path)
        report("mock", store)
        store.server.latency = LATENCY_SECONDS
        report("mock, 30 ms", store)
    if options.mock_only:
        return
    with tempfile.TemporaryDirectory() as folder, servers.seaweedfs(Path(folder)) as store:
        for name, path in files.items():
            store.client.upload_file(str(path), BUCKET, name)
        report("SeaweedFS", store)
        for label, latency in [("SeaweedFS, proxy", 0), ("SeaweedFS, proxy, 30 ms", LATENCY_SECONDS)]:
            with Proxy(store.port, latency) as proxy:
                report(label, store.through(proxy))


if __name__ == "__main__":
    main()
