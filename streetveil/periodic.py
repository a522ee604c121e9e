"""Repeats a task on a thread of its own, beside other work."""

import contextlib
import threading
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def every(seconds: float, task: Callable[[], object]) -> Iterator[None]:
    """Once the block is left, the task is not running and never will."""
    ended = threading.Event()

    def repeat() -> None:
        while not ended.wait(seconds):
            task()

    (thread := threading.Thread(target=repeat, daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
