"""What a probe keeps of its forward pass."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..data.batch import Batch
from .axes import layer_named
from .blocks import Blocks
from .decomposition import Decomposition
from .kernels.third_order import ThirdOrder
from .layout import Layout
from .needs import Needs
from .network import Network
from .passes import Watchers
from .tape import Tape
from .taps import after_last_convolution, after_layer
from .unfusing import Unfusing


class Recording:
    """The differentiable input, and as far as they are needed, layers' outputs, attention and all operations."""

    def __init__(self, network: Network, batch: Batch, needs: Needs) -> None:
        self.network, self.batch, self.needs = network, batch, needs
        self.inputs: Tensor | None = None  # it stays None if X holds ids that no single table looks up
        self.layers: dict[str | None, Tensor] = {}
        self.blocks, self.tape, self.decomposition = Blocks(len(batch)), Tape(), Decomposition()

    def enter(self, inputs: Tensor) -> Tensor:
        """Start at the differentiable input, and give the tensor that the pass goes on with."""
        self.inputs = inputs if inputs.requires_grad else inputs.detach().requires_grad_()
        if self.needs.decomposition and self.batch.masks is not None:
            weights = Layout(tuple(inputs.shape[1:]), self.network.traits).weights(self.batch.masks)
            self.decomposition.track(self.inputs, self.inputs * weights)
        self.tape.start(self.inputs)
        return self.inputs

    def watchers(self, conditions: AbstractContextManager[Any]) -> Watchers:
        """In the order in which they are entered: each sees the operations that the later ones make."""
        needs, traits = self.needs, self.network.traits
        attends = traits.transformer is not None and (needs.attention or bool(needs.layers))
        wanted = [
            (ThirdOrder(), needs.weight_gradients),
            (self.decomposition, needs.decomposition),
            (self.tape, needs.operations),
            (conditions, True),
            (self.blocks, attends),
            (Unfusing(), attends or needs.decomposition or needs.operations),
        ]
        yield from (watcher for watcher, is_needed in wanted if is_needed)
        for layer in needs.layers:
            name = layer_named(self.network, self.batch, layer)
            if name is not None:
                yield after_layer(self.network, name, partial(self._keep, layer))
            elif traits.default_layer != "block":
                yield after_last_convolution(self.network, partial(self._keep, None))

    def layer(self, name: str | None) -> Tensor:
        if name not in self.needs.layers:
            raise ValueError(f"The layer {name!r} was not kept. Declare it: needs = Needs(layers=({name!r},)).")
        if name is None and self.network.traits.default_layer == "block":
            self.layers[None] = self.blocks.found[-1].input  # type: ignore[assignment]
        if name not in self.layers:
            raise ValueError(f"The layer {name!r} does not run in the module's forward. Choose one that does.")
        return self.layers[name]

    def masked_part(self, logits: Tensor) -> Tensor | None:
        """The masked features' share of the logits, if they were decomposed."""
        return self.decomposition[logits] if self.needs.decomposition and logits in self.decomposition else None

    def backward(
        self, output: Tensor, seed: Tensor, to: Sequence[Tensor], graph: bool, also: Sequence[Tensor] = ()
    ) -> list[Any]:
        """The gradients of ⟨seed, output⟩ in recorded tensors. With `graph`, they can be differentiated again.

        Those in `also` follow, each of which is None if the output does not depend on it.
        """
        tensors = [*to, *also]
        found: Sequence[Tensor | None] = [None] * len(tensors)
        if all(tensor.requires_grad for tensor in (output, *tensors)):
            found = torch.autograd.grad(output, tensors, seed, True, graph, allow_unused=True)
        results = []
        for tensor, gradient in zip(to, found, strict=False):
            if gradient is None:
                where = next((f"layer {name!r}" for name, kept in self.layers.items() if kept is tensor), "input")
                raise ValueError(
                    f"No gradient reaches the {where} from the module's output. Look for detach() or no_grad() "
                    "in its forward, or choose another layer or method."
                )
            results.append(gradient.contiguous() if tensor is self.inputs else gradient)
        return [*results, *found[len(to) :]]

    def _keep(self, layer: str | None, output: Tensor) -> Tensor:
        self.layers[layer] = output
        return output.clone()  # for an in-place activation to overwrite
