"""The few numbers that processes exchange while they train one model. The gradients are the wrapper's business."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel


class Processes:
    """Those of a wrapper's group, or without a wrapper, this one alone. All must make the same calls in turn."""

    def __init__(self, wrapper: DistributedDataParallel | None = None) -> None:
        self.group = None if wrapper is None else wrapper.process_group
        self.count = 1 if wrapper is None else dist.get_world_size(self.group)
        self.rank = 0 if wrapper is None else dist.get_rank(self.group)

    def sum(self, values: Tensor) -> Tensor:
        if self.count == 1:
            return values
        total = values.detach().clone()
        dist.all_reduce(total, group=self.group)
        return total

    def mean_of_nonzero(self, values: Tensor) -> Tensor:
        """A process that had no feedback gives zero, and is left out of the mean."""
        if self.count == 1:
            return values
        total, n_nonzero = self.sum(torch.stack([values, (values != 0).to(values)]))
        return total / n_nonzero.clamp_min(1)

    def gather(self, value: Any) -> list[Any]:
        """The value of each process, by rank."""
        values = [value] * self.count
        if self.count > 1:
            dist.all_gather_object(values, value, group=self.group)
        return values

    def agree(self, value: Any) -> Any:
        """The first process's value."""
        return self.gather(value)[0]

    def share_buffers(self, module: nn.Module) -> None:
        """Give all the first process's running statistics, which the wrapper only does before a training pass."""
        if self.count > 1:
            for buffer in module.buffers():
                dist.broadcast(buffer, group=self.group, group_src=0)
