"""The trial pass that finds a module's traits, and with them the rows' modality."""

import math
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .._utils.modules import evaluating, unwrapped
from ..data.batch import Batch
from ..data.modality import StatedModality
from ..data.padding import Padding
from ..data.records import configured_pad_token
from .blocks import Blocks
from .interceptor import CONVOLUTIONS, Interceptor
from .network import Network, unnamed_inputs
from .outputs import Squashing
from .traits import Architecture, Traits, seen_channel_axis, token_grids
from .unfusing import Unfusing

_TABLES = nn.Embedding, nn.EmbeddingBag


def inspect_module(
    module: nn.Module, batch: Batch, arguments: dict[str, Any] | None = None, stated: StatedModality | None = None
) -> Network:
    """The module as a network, after one pass in evaluation mode, which also sizes lazy layers."""
    module, arguments = unwrapped(module), arguments or {}
    _refuse_other_heads(module)
    tables = {name: layer for name, layer in module.named_modules() if isinstance(layer, _TABLES)}
    takes_ids = bool(tables) and batch.x.ndim <= 2 and not batch.x.is_floating_point()
    trial = Network(module, Traits(takes_ids=takes_ids, unnamed=unnamed_inputs(module, batch)), arguments)
    batch = trial.prepare(batch)
    seen = _Observations(trial, batch, tables)

    row = tuple(batch.x.shape[1:])
    grids: list[tuple[int, ...]] = [()] if seen.embeddings else token_grids(row, seen.stem)
    transformer = Architecture.of(seen.blocks.found, len(batch), grids)
    if transformer and transformer.n_tokens == len(batch):  # then rows and tokens cannot be told apart
        return inspect_module(module, batch.take(torch.tensor([0])), arguments, stated)

    embedding = seen.embeddings[0] if seen.embeddings else None
    traits = replace(
        trial.traits,
        embedding=embedding,
        padding=Padding.of(batch, None if embedding is None else _pad_token(module, tables[embedding])),
        gives_probabilities=seen.squashing.are_probabilities(seen.scores),
        n_outputs=seen.scores.shape[1],
        last_convolution=seen.last_spatial_convolution,
        convolved_shape=seen.convolutions[0].input_shape if seen.convolutions else (),
        transformer=transformer,
    )
    modality = (stated or StatedModality()).decide(row, takes_ids, seen_channel_axis(row, traits))
    return Network(module, replace(traits, modality=modality), arguments)


class _Convolution(NamedTuple):
    input_shape: tuple[int, ...]  # of one row
    grid: tuple[int, ...]  # the positions of its output
    precedes_attention: bool


class _Observations:
    """Runs the trial pass, and notes its convolutions, its attention and the tables that look up all of X."""

    def __init__(self, trial: Network, batch: Batch, tables: dict[str, Any]) -> None:
        self.x, self.blocks, self.squashing = batch.x, Blocks(len(batch)), Squashing()
        self.convolutions: list[_Convolution] = []
        self.embeddings: list[str] = []
        module = trial.eager
        convolutions = Interceptor(dict.fromkeys(CONVOLUTIONS, self._note_convolution))
        with ExitStack() as stack, evaluating(module), torch.inference_mode(False), torch.no_grad():
            if trial.traits.takes_ids:
                for name, table in tables.items():
                    stack.enter_context(table.register_forward_hook(partial(self._note_embedding, name)))
            for watcher in (self.blocks, Unfusing(), convolutions, self.squashing):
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
        return output

    def _note_embedding(self, name: str, table: nn.Module, args: tuple[Tensor, ...], output: Tensor) -> None:
        if output.shape[:-1] == self.x.shape and args and torch.equal(args[0], self.x):
            self.embeddings.append(name)


def _refuse_other_heads(module: nn.Module) -> None:
    problem = getattr(getattr(module, "config", None), "problem_type", None)
    if problem in ("multi_label_classification", "regression"):
        raise ValueError(
            f"The module's head is for {problem}, but here each row has exactly one label. Train one model for each "
            'label, or load this one with problem_type="single_label_classification".'
        )


def _pad_token(module: nn.Module, table: Any) -> int | None:
    return configured_pad_token(module) if table.padding_idx is None else table.padding_idx
