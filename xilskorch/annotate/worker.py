"""The one thread that runs models."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any


class Worker:
    """Seeded work cannot run side by side, so a long job calls `catch_up` between its steps."""

    def __init__(self) -> None:
        self.waiting: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = queue.SimpleQueue()
        threading.Thread(target=self._serve, daemon=True).start()

    def submit(self, work: Callable[[], Any]) -> Future[Any]:
        self.waiting.put((work, future := Future[Any]()))
        return future

    def catch_up(self) -> None:
        with suppress(queue.Empty):
            while True:
                _run(*self.waiting.get_nowait())

    def _serve(self) -> None:
        while True:
            _run(*self.waiting.get())


def _run(work: Callable[[], Any], future: Future[Any]) -> None:
    try:
        future.set_result(work())
    except Exception as error:
        future.set_exception(error)
