"""Seeding that leaves the global generators as they were."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar

import numpy as np
import torch

# Threads share the global generators, so seeded work takes turns.
_TURN = threading.RLock()
HAS_TURN = ContextVar("has_turn", default=False)  # true in a thread that seeded work is waiting for


class TorchState:
    """The state of torch's generators for the CPU and for one device."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.on_cpu = torch.get_rng_state()
        self.backend = None if device.type == "cpu" else torch.get_device_module(device)
        self.on_device = self.backend and self.backend.get_rng_state(device)

    def restore(self) -> None:
        torch.set_rng_state(self.on_cpu)
        if self.backend:
            self.backend.set_rng_state(self.on_device, self.device)


@contextmanager
def seeded(seed: int | None, device: torch.device | str | None = None) -> Iterator[None]:
    """Seed torch, NumPy and `random` for a block, and put them back after it. `None` does neither."""
    if seed is None:
        yield
        return
    with nullcontext() if HAS_TURN.get() else _TURN:
        state = TorchState(torch.device(device or "cpu"))
        numpy_state, python_state = np.random.get_state(), random.getstate()
        torch.default_generator.manual_seed(seed)
        if state.backend:
            generator = torch.Generator(state.device).manual_seed(seed)
            state.backend.set_rng_state(generator.get_state(), state.device)
        np.random.seed(seed)
        random.seed(seed)
        # Some of cuDNN's kernels add in an order that changes from run to run.
        was_deterministic, torch.backends.cudnn.deterministic = torch.backends.cudnn.deterministic, True
        try:
            yield
        finally:
            torch.backends.cudnn.deterministic = was_deterministic
            state.restore()
            np.random.set_state(numpy_state)
            random.setstate(python_state)


def child_seed(seed: int | None, *path: int) -> int | None:
    """An independent seed for one stage of seeded work."""
    return None if seed is None else int(np.random.SeedSequence(seed, spawn_key=path).generate_state(1)[0])
