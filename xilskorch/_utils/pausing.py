"""Long work stops now and then, so that the feedback page's server can answer other requests."""

from collections.abc import Callable
from contextvars import ContextVar

ON_PAUSE: ContextVar[Callable[[], None]] = ContextVar("on_pause", default=lambda: None)


def pause() -> None:
    ON_PAUSE.get()()
