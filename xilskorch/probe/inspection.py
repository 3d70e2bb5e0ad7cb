"""The trial pass that finds a module's traits, and with them the rows' modality."""

import math
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .._utils.modules import evaluating, keeping_buffers, unwrapped
from .._utils.randomness import seeded
from ..data.batch import Batch
from ..data.modality import StatedModality
from ..data.padding import Padding
from ..data.records import configured_pad_token
from .blocks import Blocks
from .embedding import Call, Embedding
from .interceptor import CONVOLUTIONS, Interceptor
from .network import Network, unnamed_inputs
from .outputs import Squashing
from .traits import Architecture, Traits, seen_channel_axis, token_grids
from .unfusing import Unfusing

_TABLES = nn.Embedding, nn.EmbeddingBag
_LIBRARIES = "torch.", "transformers.", "timm.", "torchvision.", "xilskorch."


def inspect_module(
    module: nn.Module,
    batch: Batch,
    arguments: dict[str, Any] | None = None,
    stated: StatedModality | None = None,
    *,
    training: bool = False,
) -> Network:
    """The module as a network, after one pass in evaluation mode, which also sizes lazy layers.

    With `training`, another pass shows what it returns in that mode.
    """
    module, arguments = unwrapped(module), arguments or {}
    tables = {name: layer for name, layer in module.named_modules() if isinstance(layer, _TABLES)}
    takes_ids = bool(tables) and batch.x.ndim <= 2 and not batch.x.is_floating_point()
    trial = Network(module, Traits(takes_ids=takes_ids, unnamed=unnamed_inputs(module, batch)), arguments)
    batch = trial.prepare(batch)
    seen = _Observations(trial, batch, tables)

    row = tuple(batch.x.shape[1:])
    with torch.no_grad(), evaluating(module):
        embedding = Embedding.of(module, batch.x, seen.lookups)
    grids: list[tuple[int, ...]] = [()] if embedding else token_grids(row, seen.stem)
    # The blocks of an encoder and a decoder do not relate the same tokens, although theirs are as many.
    blocks = [] if embedding and embedding.has_decoder else seen.blocks.found
    transformer = Architecture.of(blocks, len(batch), grids)
    if transformer and transformer.n_tokens == len(batch):  # then rows and tokens cannot be told apart
        return inspect_module(module, batch.take(torch.tensor([0])), arguments, stated, training=training)
    traits = replace(
        trial.traits,
        embedding=embedding,
        padding=Padding.of(batch, None if embedding is None else _pad_token(module, tables[embedding.tables[0]])),
        trains_on_probabilities=_trains_on_probabilities(trial, batch) if training else None,
        gives_probabilities=seen.squashing.are_probabilities(seen.scores),
        n_outputs=seen.scores.shape[1],
        has_rival_outputs=_sum_to_one(seen.scores) and not seen.squashing.ends_in_sigmoid(seen.scores),
        last_convolution=seen.last_spatial_convolution,
        convolved_shape=seen.convolutions[0].input_shape if seen.convolutions else (),
        convolved_grids=tuple(dict.fromkeys(convolution.grid for convolution in seen.convolutions)),
        has_layers_after_convolutions=seen.has_later_layers,
        transformer=transformer,
    )
    modality = (stated or StatedModality()).decide(row, takes_ids, seen_channel_axis(row, traits))
    return Network(module, replace(traits, modality=modality), arguments)


def check_outputs(network: Network) -> None:
    if network.task.name == "multi_label" and network.traits.has_rival_outputs:
        raise ValueError(
            "y has several labels in each row, but the module ends in a softmax, which allows only one. Let it return "
            "logits or a sigmoid. For one-hot labels, pass y.argmax(1)."
        )


class _Convolution(NamedTuple):
    input_shape: tuple[int, ...]  # of one row
    grid: tuple[int, ...]  # the positions of its output
    precedes_attention: bool


class _Observations:
    """Runs the trial pass, and notes its convolutions, its attention and its lookups in tables."""

    def __init__(self, trial: Network, batch: Batch, tables: dict[str, Any]) -> None:
        self.blocks, self.squashing = Blocks(len(batch)), Squashing()
        self.convolutions: list[_Convolution] = []
        self.lookups: list[Call] = []
        self.n_rows, self.has_later_layers = len(batch), False
        module = trial.eager
        layers = Interceptor(dict.fromkeys(CONVOLUTIONS, self._note_convolution) | {"linear": self._note_linear})
        with ExitStack() as stack, evaluating(module), torch.inference_mode(False), torch.no_grad():
            if trial.traits.takes_ids:
                for name, table in tables.items():
                    stack.enter_context(table.register_forward_hook(partial(self._note_lookup, name)))
            for watcher in (self.blocks, Unfusing(), layers, self.squashing):
                stack.enter_context(watcher)
            try:
                self.scores = trial.raw_scores(module, batch)
            except (RuntimeError, IndexError) as error:
                raise ValueError(
                    f"{type(module).__name__} cannot run on rows of shape {tuple(batch.x.shape[1:])} and type "
                    f"{batch.x.dtype}: {error}. Check that X is what the module expects."
                ) from error

    @property
    def stem(self) -> list[tuple[int, ...]]:
        """The grid of the last convolution before any attention, if there is one."""
        return [convolution.grid for convolution in self.convolutions if convolution.precedes_attention][-1:]

    @property
    def last_spatial_convolution(self) -> int | None:
        spatial = [number for number, convolution in enumerate(self.convolutions) if math.prod(convolution.grid) > 1]
        return spatial[-1] if spatial else None

    def _note_convolution(self, func: Any, input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        output = func(input, *args, **kwargs)
        self.convolutions.append(_Convolution(tuple(input.shape[1:]), tuple(output.shape[2:]), not self.blocks.seen))
        self.has_later_layers &= math.prod(output.shape[2:]) == 1
        return output

    def _note_linear(self, func: Any, input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        self.has_later_layers |= input.ndim > 2 and math.prod(input.shape[:-1]) > self.n_rows
        return func(input, *args, **kwargs)

    def _note_lookup(self, name: str, table: nn.Module, args: tuple[Tensor, ...], output: Tensor) -> None:
        ids = args[0] if args and isinstance(args[0], Tensor) else torch.empty(0)
        self.lookups.append(Call(name, ids, output))


def _trains_on_probabilities(trial: Network, batch: Batch) -> bool | None:
    """Only the user's own code can differ in that, so only it gets the mode. Batch norm then needs no second row."""
    module = trial.eager
    own = [layer for layer in module.modules() if not type(layer).__module__.startswith(_LIBRARIES)]
    if not own:
        return None
    with seeded(0, trial.device), evaluating(module), keeping_buffers(module), torch.no_grad():
        for layer in own:
            layer.training = True
        with Squashing() as squashing:
            scores = trial.raw_scores(module, batch)
    return squashing.are_probabilities(scores)


def _sum_to_one(scores: Tensor) -> bool:
    sums = torch.stack([scores.sum(1), scores.exp().sum(1)]).float()
    return scores.shape[1] > 1 and bool(((sums - 1).abs() < 1e-4).all(1).any())


def _pad_token(module: nn.Module, table: Any) -> int | None:
    return configured_pad_token(module) if table.padding_idx is None else table.padding_idx
