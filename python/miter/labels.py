"""What the profile page calls a query: the action, and the line of the job that asked for it."""

import inspect
import os
import threading

LIBRARIES = ("pyspark", "miter")
_thread = threading.local()


def describe(description: str | None) -> None:
    """For this thread's later queries."""
    _thread.description = description


def _call_site() -> str:
    action, frame = "", inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in LIBRARIES:
        action, frame = frame.f_code.co_name, frame.f_back
    return f"{action} at {os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}" if frame else action


def tag() -> str:
    """The request's tag that the server takes the label from."""
    description = getattr(_thread, "description", None)
    return f"miter.label={description} ({_call_site()})" if description else f"miter.label={_call_site()}"
