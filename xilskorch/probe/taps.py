"""Contexts in which a tensor inside the module passes through a function of ours."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from itertools import count
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .._utils.modules import evaluating
from .._utils.names import unknown
from ..data.batch import Batch
from .blocks import Blocks
from .interceptor import CONVOLUTIONS, Interceptor
from .network import Network
from .unfusing import Unfusing

Change = Callable[[Tensor], Tensor]


@contextmanager
def after_layer(network: Network, name: str, change: Change) -> Iterator[None]:
    layers = dict(network.eager.named_modules())
    if name not in layers:
        raise ValueError(unknown("layer", name, filter(None, layers)))

    def hook(layer: nn.Module, args: Any, output: Any) -> Any:
        if isinstance(output, tuple) and isinstance(output[0], Tensor):
            return change(output[0]), *output[1:]
        if not isinstance(output, Tensor):
            raise ValueError(f"The layer {name!r} returns {type(output).__name__}. Choose one that returns a tensor.")
        return change(output)

    with layers[name].register_forward_hook(hook), Interceptor({}):  # any mode keeps encoders off nested tensors
        yield


def after_last_convolution(network: Network, change: Change) -> AbstractContextManager[Any]:
    calls = count()

    def convolve(func: Any, *args: Any, **kwargs: Any) -> Tensor:
        output = func(*args, **kwargs)
        return change(output) if next(calls) == network.traits.last_convolution else output

    return Interceptor(dict.fromkeys(CONVOLUTIONS, convolve))


class Entrance(NamedTuple):
    """The call of a module whose first argument is a block's input."""

    module: nn.Module
    call: int

    @contextmanager
    def tapped(self, change: Change) -> Iterator[None]:
        calls = count()

        def hook(module: nn.Module, args: tuple[Any, ...]) -> Any:
            return (change(args[0]), *args[1:]) if next(calls) == self.call else None

        with self.module.register_forward_pre_hook(hook), Interceptor({}):
            yield


@torch.no_grad()
def entrances(network: Network, batch: Batch) -> list[Entrance | None]:
    """For each block, the outermost call that takes its input and ends after its residual sum."""
    blocks, calls, running = Blocks(len(batch)), Counter[nn.Module](), list[int]()
    found: dict[int, Entrance] = {}

    def enter(module: nn.Module, args: tuple[Any, ...]) -> None:
        running.append(calls[module])
        calls[module] += 1

    def leave(module: nn.Module, args: tuple[Any, ...], output: Any) -> None:
        entrance = Entrance(module, running.pop())
        found.update({id(b): entrance for b in blocks.seen if args and b.input is not None and b.input is args[0]})

    with ExitStack() as stack, evaluating(network.eager):
        for module in network.eager.modules():
            stack.enter_context(module.register_forward_pre_hook(enter))
            stack.enter_context(module.register_forward_hook(leave))
        network(batch, watchers=[blocks, Unfusing()])
    return [found.get(id(block)) for block in blocks.found]
