"""Running models, one piece of work at a time."""

import itertools
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import Context
from enum import IntEnum
from typing import Any

from .._utils.pausing import ON_PAUSE
from .._utils.randomness import HAS_TURN


class Length(IntEnum):
    EXPLANATION, SPREADING, SELECTION, TRAINING = range(4)


class Worker:
    """Seeded work cannot run side by side. So long work stops now and then, and lets shorter work through."""

    def __init__(self) -> None:
        self.waiting: queue.PriorityQueue[tuple[Length, int, Callable[[], Any], Future[Any]]] = queue.PriorityQueue()
        self.numbers = itertools.count()
        threading.Thread(target=self._serve, daemon=True).start()

    def submit(self, work: Callable[[], Any], length: Length) -> Future[Any]:
        future = Future[Any]()
        self.waiting.put((length, next(self.numbers), work, future))
        return future

    def catch_up(self, length: Length = Length.TRAINING) -> None:
        """Do all waiting work that is shorter."""
        while not self.waiting.empty():
            entry = self.waiting.get()
            if entry[0] >= length:
                return self.waiting.put(entry)
            # The work that has paused may be in the middle of a pass. Its autocast and its other modes are per thread.
            helper = threading.Thread(target=self._run_in_a_pause, args=entry, daemon=True, context=Context())
            helper.start()
            helper.join()
        return None

    def _serve(self) -> None:
        while True:
            self._run(*self.waiting.get())

    def _run_in_a_pause(self, *entry: Any) -> None:
        HAS_TURN.set(True)
        self._run(*entry)

    def _run(self, length: Length, number: int, work: Callable[[], Any], future: Future[Any]) -> None:
        ON_PAUSE.set(lambda: self.catch_up(length))
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)
