"""Running a network from its differentiable input, which is X or the embeddings of its tokens."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from torch import Tensor, nn
from torch.backends import cudnn
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..data.batch import Batch
from .checkpointing import without_other_checkpoints, without_reentrant_checkpoints
from .layout import Layout
from .network import Network

Watchers = Iterable[AbstractContextManager[Any]]


def run_from(
    network: Network,
    batch: Batch,
    swap: Callable[[Tensor], Tensor],
    watchers: Watchers | None = None,
    *,
    main: bool = False,
) -> Tensor:
    """The logits, with the differentiable input passed through `swap`. The rest is as in a call of the network."""
    traits = network.traits

    def enter(original: Tensor) -> Tensor:
        inputs = swap(original)
        if network.blind and batch.masks is not None:
            return inputs * (1 - Layout(tuple(inputs.shape[1:]), traits).weights(batch.masks))
        return inputs

    if traits.embedding is not None:
        with traits.embedding.tapped(network.eager, batch.x, enter):
            return network(batch, main=main, watchers=watchers)
    if not traits.takes_ids:
        batch = replace(batch, x=enter(batch.x))
    return network(batch, main=main, watchers=watchers)


@contextmanager
def twice_differentiable(module: nn.Module) -> Iterator[None]:
    """Keep off the fused kernels for attention and recurrence, which have no second derivative.

    Gradient checkpointing is off too, because it would run the module again outside of this block.
    """
    with ExitStack() as stack:
        stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        stack.enter_context(without_reentrant_checkpoints())
        stack.enter_context(without_other_checkpoints())
        for layer in module.modules():
            if isinstance(layer, nn.RNNBase):
                stack.callback(setattr, cudnn, "enabled", cudnn.enabled)  # `flags` fails beside the newer settings
                cudnn.enabled = False
        yield
