"""Switching off torch's gradient checkpointing, which a `forward` may call in ways that no attribute controls."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from torch.utils import checkpoint


class _Bypass:
    """Puts `substitute` in the place of a name in torch's module, for as long as any thread asks for that."""

    def __init__(self, name: str, substitute: Any) -> None:
        self.name, self.substitute = name, substitute
        self.lock, self.n_users = threading.Lock(), 0

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self.lock:
            if not self.n_users:
                self.original = getattr(checkpoint, self.name)
                setattr(checkpoint, self.name, self.substitute)
            self.n_users += 1
        try:
            yield
        finally:
            with self.lock:
                self.n_users -= 1
                if not self.n_users:
                    setattr(checkpoint, self.name, self.original)


def _call(function: Callable[..., Any], preserve_rng_state: bool, *args: Any) -> Any:
    return function(*args)


def _nothing_around_the_call(*args: Any, **kwargs: Any) -> Iterator[None]:
    yield


# The reentrant kind gives no gradient in chosen tensors.
without_reentrant_checkpoints = _Bypass("CheckpointFunction", SimpleNamespace(apply=_call))
# The other kind would run a part of the module again, where no probe is watching.
without_other_checkpoints = _Bypass("_checkpoint_without_reentrant_generator", _nothing_around_the_call)
