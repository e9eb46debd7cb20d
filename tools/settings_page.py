"""Prints docs/settings.md from the table of settings in the program named as the argument."""

import json
import subprocess
import sys

INTRODUCTION = """# Settings

No setting needs changing for speed. Change one with `SET key=value`, `--conf key=value`, `spark.conf.set` or
`miter_set`; `RESET key` restores it, and `SET -v` lists them all. A statement keeps the values that it started with.
Sizes take a unit, as in `64k` or `10MB`. A key that ends in `*` stands for all that start so. The memory budget belongs
to the process, not to a session: see [`--memory`](cli.md).

This page is generated: `python tools/settings_page.py build/miter > docs/settings.md`.
"""
OTHER_GROUPS = {
    "Fixed": "These would change results, and miter has only the behaviour shown. Another value is refused, and so is "
    "any key under `spark.sql.` or `miter.` that is not on this page.",
    "Read by the PySpark client": "The engine only keeps these.",
    "Has no effect": "These tune what miter decides itself or does not have, and take any value. So does every key "
    "outside `spark.sql.` and `miter.`, such as `spark.executor.memory`.",
}


def page(program: str) -> str:
    output = subprocess.check_output([program, "sql", "--format", "json", "-e", "SET -v"], text=True)
    groups: dict[str, list[str]] = {name: [] for name in OTHER_GROUPS}
    lines = [INTRODUCTION, "## Engine\n", "| key | default | meaning |", "|---|---|---|"]
    for row in map(json.loads, output.splitlines()):
        default = f"`{row['default']}`" if row["default"] else ""
        group = next((name for name in groups if row["meaning"].startswith(name)), None)
        if group:
            groups[group].append(f"- `{row['key']}`" + (f" = {default}" if default else ""))
        else:
            lines.append(f"| `{row['key']}` | {default} | {row['meaning']} |")
    for name, items in groups.items():
        lines += [f"\n## {name}\n\n{OTHER_GROUPS[name]}\n", *items]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    sys.stdout.write(page(sys.argv[1]))
