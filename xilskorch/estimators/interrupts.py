"""Telling Ctrl-C from a callback's decision to stop. In skorch, both are a KeyboardInterrupt."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def noting_ctrl_c() -> Iterator[threading.Event]:
    """Gives a flag that is set if the user presses Ctrl-C. The handler that was there still does its work."""
    pressed, handler = threading.Event(), signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield pressed
        return

    def note(number: int, frame: Any) -> None:
        pressed.set()
        handler(number, frame)

    signal.signal(signal.SIGINT, note)
    try:
        yield pressed
    finally:
        signal.signal(signal.SIGINT, handler)
