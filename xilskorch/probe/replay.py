"""Further passes under the conditions of a training step."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from itertools import count
from typing import Any

import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from .._utils.modules import evaluating
from .._utils.randomness import TorchState
from .interceptor import Interceptor
from .network import Network


class Conditions:
    """What a pass in training mode depends on besides its rows: the dropout draws and the batch statistics.

    A replay has the same of both, and disturbs neither the random stream nor the running statistics. So
    two replays differ only by their inputs, and within one, each row's output depends on that row alone.
    The statistics keep their graph: treated as constants, they let the weights' scale drift.
    """

    def __init__(self, network: Network) -> None:
        self.random_state = TorchState(network.device) if network.eager.training else None
        self.norms = [m for m in network.eager.modules() if isinstance(m, _BatchNorm) and m.training]
        self.inputs: list[Tensor | None] = []
        self.statistics: dict[int, tuple[Tensor, Tensor]] = {}

    def recording(self) -> AbstractContextManager[Any]:
        def remember(func: Any, input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
            self.inputs.append(input if kwargs.get("training") else None)
            return func(input, *args, **kwargs)

        return Interceptor({"batch_norm": remember}) if self.norms else nullcontext()

    @contextmanager
    def replaying(self) -> Iterator[None]:
        calls = count()

        def normalise(func: Any, input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
            statistics = self._statistics(next(calls))
            if statistics is None:
                return func(input, *args, **kwargs)
            scale, shift = batch_norm_affine(*statistics, kwargs["weight"], kwargs["bias"], kwargs["eps"], input.ndim)
            return (input * scale + shift).to(input.dtype)

        with ExitStack() as stack:
            if self.random_state:
                stack.callback(TorchState(self.random_state.device).restore)
                self.random_state.restore()
            if self.norms:
                stack.enter_context(evaluating(*self.norms))
                stack.enter_context(Interceptor({"batch_norm": normalise}))
            yield

    def _statistics(self, call: int) -> tuple[Tensor, Tensor] | None:
        recorded = self.inputs[call] if call < len(self.inputs) else None
        if recorded is None:
            return None
        if call not in self.statistics:
            with torch.enable_grad():
                self.statistics[call] = batch_statistics(recorded)
        return self.statistics[call]


def batch_statistics(x: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the variance of each channel."""
    x, axes = x.to(torch.promote_types(x.dtype, torch.float32)), [0, *range(2, x.ndim)]
    mean = x.mean(axes, keepdim=True)
    return mean.flatten(), (x - mean).square().mean(axes)


def batch_norm_affine(
    mean: Tensor, variance: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float, ndim: int
) -> tuple[Tensor, Tensor]:
    """Batch norm with given statistics is x · scale + shift."""
    scale = (variance + eps).rsqrt() * (1 if weight is None else weight)
    shift = (0 if bias is None else bias) - mean * scale
    shape = (-1, *[1] * (ndim - 2))
    return scale.view(shape), shift.view(shape)
