"""Timing two ways to do the same work, in turns and in one process."""

import re
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import accumulate

import numpy as np
import torch

# Does n units of work, such as steps or rows, and returns the seconds that count.
Side = Callable[[int], float]
KERNELS = re.compile(r"^aten::(\w*conv\w*|addmm|b?mm)$")


def seconds(work: Callable, *args, **kwargs) -> float:
    start = time.perf_counter()
    work(*args, **kwargs)
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def peak_megabytes(side: Side, units: int) -> float:
    """The most memory that tensors held at once."""
    if torch.cuda.is_initialized():
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        side(units)
        return (torch.cuda.max_memory_allocated() - before) / 2**20
    with torch.profiler.profile(profile_memory=True) as profile:
        side(units)
    events = sorted(profile.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    return max(accumulate(event.nbytes() for event in events if event.name() == "[memory]")) / 2**20


def kernel_seconds(work: Callable[[], object]) -> float:
    """The time that the CPU spends in convolutions and matrix products, which no design of ours can shorten."""
    with torch.profiler.profile() as profile:
        work()
    return sum(event.self_cpu_time_total for event in profile.key_averages() if KERNELS.search(event.key)) / 1e6


def race(label: str, sides: tuple[Side, Side], units: tuple[int, int], rounds: int, memory_at: int) -> dict:
    """Our and their milliseconds per unit, and the ratio, each as the median over the rounds."""
    peaks = [peak_megabytes(side, memory_at) for side in sides]  # this also warms both up
    times = np.array([[1000 * side(n) / n for side, n in zip(sides, units, strict=True)] for _ in range(rounds)])
    profiled = min(units[0], max(units[1], 20))
    in_kernels = 1000 * kernel_seconds(partial(sides[0], profiled)) / profiled
    values = *np.median(times, axis=0), np.median(times[:, 1] / times[:, 0]), in_kernels, *peaks
    print(f"{label}: {values[2]:.2f}", file=sys.stderr, flush=True)
    columns = ["ms", "their ms", "ratio", "our ms in kernels", "MB", "their MB"]
    return {"work": label} | dict(zip(columns, values, strict=True))
