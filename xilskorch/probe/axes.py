"""Which axes of a layer's output hold rows, channels and positions, found by following the module's operations."""

import math
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from .._utils.modules import evaluating
from ..data.batch import Batch
from .interceptor import CONVOLUTIONS
from .network import Network
from .operations import name_of, tensors_in
from .passes import run_from, twice_differentiable
from .traits import MOST_EXTRA_TOKENS, LayerAxes, Traits

_CHANNELS_SECOND = *CONVOLUTIONS, "conv_transpose1d", "conv_transpose2d", "batch_norm", "group_norm", "instance_norm"
_CHANNELS_LAST = "linear", "embedding", "layer_norm", "rms_norm", "lstm", "gru", "rnn_tanh", "rnn_relu"


def layer_axes(network: Network, batch: Batch) -> dict[str, LayerAxes]:
    """The axes of each layer, in the order in which the layers finish. One trial serves a module for good."""
    if not network.traits.layers:
        n_rows = next(count for count in (2, 3, 5, 7, 11) if count not in batch.x.shape[1:])
        rows = batch.take(torch.arange(n_rows, device=batch.x.device) % len(batch))
        network.traits.layers.update(_survey(replace(network, autocast=None, blind=False), rows))
    return network.traits.layers


def layer_named(network: Network, batch: Batch, name: str | None) -> str | None:
    """A layer's own name, or for None that of the default layer, if that is the output of a module."""
    if name is not None or network.traits.default_layer != "stage":
        return name
    return next((name for name, axes in reversed(layer_axes(network, batch).items()) if axes.is_stage), None)


def grid_of(n_tokens: int, traits: Traits, x: Tensor) -> tuple[int, ...] | None:
    """The grid over a batch of images or volumes that a row of tokens stands for. Any tokens left over come first."""
    sides = tuple(traits.modality.to_channels_first(x).shape[2:])
    grids = {
        tuple(side // patch for side in sides)
        for patch in range(1, min(sides) + 1)
        if not any(side % patch for side in sides)
    }
    for grid in (grid for grid in traits.convolved_grids if len(grid) == len(sides)):
        for rounded in (math.ceil, math.floor):
            grids |= {tuple(rounded(side / 2**halvings) for side in grid) for halvings in range(6)}
    fitting = [grid for grid in sorted(grids) if min(grid) and 0 <= n_tokens - math.prod(grid) <= MOST_EXTRA_TOKENS]
    return max(fitting, key=math.prod, default=None)


def _survey(network: Network, batch: Batch) -> dict[str, LayerAxes]:
    channels, outputs, n_calls = _Channels(), dict[str, Tensor](), Counter[str]()

    def note(name: str, layer: nn.Module, args: Any, output: Any) -> None:
        tensor = output[0] if isinstance(output, tuple) and output else output
        if isinstance(tensor, Tensor) and tensor.ndim > 1:
            outputs.pop(name, None)
            outputs[name] = tensor
            n_calls[name] += 1

    with ExitStack() as stack, evaluating(network.eager), torch.enable_grad(), twice_differentiable(network.eager):
        for name, layer in network.eager.named_modules():
            if name and not isinstance(layer, torch.jit.ScriptModule):
                stack.enter_context(layer.register_forward_hook(partial(note, name)))
        logits = run_from(network, batch, lambda inputs: inputs.detach().requires_grad_(), [channels])
        axes = {name: _axes(output, channels.axis_of(output), len(batch)) for name, output in outputs.items()}
        if network.traits.default_layer != "stage" or not logits.requires_grad:
            return axes
        once = [name for name, output in outputs.items() if n_calls[name] == 1 and output.requires_grad]
        slopes = torch.autograd.grad(logits[:, 0].sum(), [outputs[name] for name in once], allow_unused=True)
    for name, slope in zip(once, slopes, strict=True):
        if slope is not None and _reaches_positions(slope, axes[name], network.traits, batch.x):
            axes[name] = axes[name]._replace(is_stage=True)
    return axes


def _axes(output: Tensor, channels: int | None, n_rows: int) -> LayerAxes:
    if channels is None:
        channels = 1 if output.ndim != 3 else 2
    rows = next((axis for axis, size in enumerate(output.shape[:2]) if size == n_rows and axis != channels), None)
    return LayerAxes(rows, channels)


def _reaches_positions(slope: Tensor, axes: LayerAxes, traits: Traits, x: Tensor) -> bool:
    """Whether a layer lies on a grid over X, and counts in more than one place of it."""
    if axes.rows is None:
        return False
    cells, n_axes = slope.movedim((axes.rows, axes.channels), (0, 1)), traits.modality.to_channels_first(x).ndim
    if cells.ndim == 3 < n_axes:
        grid = grid_of(cells.shape[2], traits, x)
        cells = cells[:, :, :0] if grid is None else cells[:, :, -math.prod(grid) :]
    elif cells.ndim != n_axes:
        return False
    return int(cells.flatten(2).any(1).any(0).sum()) > 1


class _Channels(TorchFunctionMode):
    """A layer with weights says where its channels are. Each later operation passes that on."""

    def __init__(self) -> None:
        super().__init__()
        self.known: dict[int, tuple[Tensor, int]] = {}

    def axis_of(self, tensor: Tensor) -> int | None:
        return self.known[id(tensor)][1] if id(tensor) in self.known else None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = func(*args, **kwargs or {}), name_of(func)
        earlier = next((self.known[id(given)] for given in tensors_in(args) if id(given) in self.known), None)
        for tensor in (tensor for tensor in tensors_in(result) if tensor.ndim > 1):
            mixes_positions = name == "linear" and earlier is not None and earlier[1] != tensor.ndim - 1
            if name in _CHANNELS_SECOND:
                axis: int | None = 1
            elif name in _CHANNELS_LAST and not mixes_positions:
                axis = tensor.ndim - 1
            elif earlier is not None:
                axis = earlier[1] if mixes_positions else _carried(*earlier, tensor)
            else:
                continue
            if axis is not None:
                self.known[id(tensor)] = tensor, axis
        return result


def _carried(source: Tensor, axis: int, result: Tensor) -> int | None:
    """Where an axis of an operand lies in the result: by its size, in a view by its stride, or else by its place."""
    alike = [other for other, size in enumerate(result.shape) if size == source.shape[axis]]
    if len(alike) > 1 and result.untyped_storage().data_ptr() == source.untyped_storage().data_ptr():
        alike = [other for other in alike if result.stride(other) == source.stride(axis)]
    if len(alike) == 1:
        return alike[0]
    if result.ndim == source.ndim:
        return axis
    return result.ndim - 1 if axis == source.ndim - 1 and result.ndim - 1 in alike else next(iter(alike), None)
