"""Checks that includes point only down the list of folders, and that no source file has outgrown one job."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Folders in one tuple do not include each other.
LAYERS = [
    ("cli",),
    ("connect",),
    ("session",),
    ("adaptive",),
    ("parser", "analyzer", "optimizer", "exec"),
    ("catalog", "profile"),
    ("func",),
    ("eval",),
    ("plan", "format", "storage"),
    ("vector",),
    ("types",),
    ("base",),
]
DEPTHS = {folder: depth for depth, folders in enumerate(LAYERS) for folder in folders}
MAX_LINES = 900


def problems(source: Path) -> Iterator[str]:
    for path in sorted(source.rglob("*.[ch]")):
        folder = path.relative_to(source).parts[0]
        lines = path.read_text().splitlines()
        if folder not in DEPTHS:
            yield f"{path}: the folder {folder} has no place in the list of layers"
            continue
        if len(lines) > MAX_LINES:
            yield f"{path}: {len(lines)} lines are more than {MAX_LINES}"
        for number, line in enumerate(lines, 1):
            included = re.match(r'#\s*include "([^/"]+)/', line)
            if included and included[1] != folder and DEPTHS.get(included[1], -1) <= DEPTHS[folder]:
                yield f"{path}:{number}: {folder} may not include {included[1]}"


if __name__ == "__main__":
    sys.exit("\n".join(problems(Path("src"))) or None)
