"""The one job that may go on behind the page, with its progress."""

import threading
import traceback
from collections.abc import Callable
from functools import partial

from .worker import Length, Worker


class Busy(Exception):
    """The request must wait for the job to end."""


class _Stopped(Exception):
    pass


class BackgroundJob:
    """`title` says what is running, or is None. `error` is the message with which the last job failed."""

    def __init__(self, worker: Worker) -> None:
        self.worker, self.turn = worker, threading.Lock()
        self.title: str | None = None
        self.progress, self.is_stopping, self.error = 0.0, False, ""

    def start(self, title: str, work: Callable[[], None]) -> None:
        with self.turn:
            if self.title:
                raise Busy(f"The page is busy: {self.title.lower()}. Wait for that, or stop it.")
            self.title, self.progress, self.is_stopping, self.error = title, 0.0, False, ""
        self.worker.submit(partial(self._run, work), Length.TRAINING)

    def stop(self) -> None:
        self.is_stopping = True

    def forget_error(self) -> None:
        """With other marks it may no longer hold."""
        self.error = ""

    def advance(self, share: float) -> None:
        """For the work to call between its steps. Shorter requests get their turn here."""
        self.progress += share
        if self.is_stopping:
            raise _Stopped
        self.worker.catch_up()

    def _run(self, work: Callable[[], None]) -> None:
        try:
            work()
        except _Stopped:
            pass
        except Exception as error:
            self.error = str(error)
            if not isinstance(error, ValueError | FloatingPointError):
                traceback.print_exc()
        finally:
            self.title = None
