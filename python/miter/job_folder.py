"""The private folder of a job: its broadcasts, its added files and its accumulators' updates.

On a cluster each worker has a copy of its own, and the updates come back with the tasks' reports.
"""

import fcntl
import os
from pathlib import Path

VARIABLE = "MITER_JOB_FOLDER"
UPDATES = "updates"


def folder() -> Path:
    """Made on first need."""
    path = Path(os.environ[VARIABLE])
    path.mkdir(mode=0o700, exist_ok=True)
    return path


def add_updates(pickles: bytes) -> None:
    with open(folder() / UPDATES, "ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.write(pickles)


def take_updates() -> bytes:
    with open(folder() / UPDATES, "a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        pickles = file.read()
        file.truncate(0)
    return pickles


def files_for_workers() -> dict[str, Path]:
    """By their names within the folder."""
    if VARIABLE not in os.environ:
        return {}
    root = folder()
    paths = [*root.glob("broadcast-*"), *root.glob("files/**/*")]
    return {str(path.relative_to(root)): path for path in paths if path.is_file() and "__pycache__" not in path.parts}
