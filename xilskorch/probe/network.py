"""A user's module behind one calling convention."""

import inspect
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._utils.devices import to_device
from ..data.batch import Batch
from ..data.masks import KINDS, as_weights
from ..data.padding import Padding
from ..data.rows import Rows, as_rows
from ..refills.refiller import Refiller
from ..refills.tables import TableRefiller
from ..refills.tokens import TokenRefiller, WordSwapper
from .blocks import Blocks
from .interceptor import CONVOLUTIONS, Interceptor
from .kernels.channels_last import Kernels
from .outputs import Squashing, class_scores, two_sided
from .traits import Architecture, Traits, token_grids
from .unfusing import Unfusing


@dataclass
class Network:
    """Maps a batch to logits `(N, K)`, whatever the module takes and returns."""

    module: nn.Module
    traits: Traits
    arguments: dict[str, Any] = field(default_factory=dict)  # further keywords for `forward`
    blind: bool = False  # whether probes hold the masked features at zero, which gives wr's floor
    mixed_precision: bool = False  # whether passes in training mode run under bfloat16 autocast
    read: Callable[[Any], Rows] = as_rows  # for further data that is like X
    classes: np.ndarray | None = None  # the label of each output

    def __post_init__(self) -> None:
        # A compiled graph has no second derivative, and hides its layers from hooks.
        self.eager = uncompiled(self.module)
        like = next((p for p in self.module.parameters() if p.is_floating_point()), torch.empty(0))
        self.device, self.dtype = like.device, like.dtype

    @classmethod
    def inspect(cls, module: nn.Module, batch: Batch, arguments: dict[str, Any] | None = None) -> "Network":
        """Learn the module's traits from a pass in evaluation mode, which also sizes lazy layers."""
        module, arguments = uncompiled(module), arguments or {}
        _refuse_other_heads(module)
        tables = {name: m for name, m in module.named_modules() if isinstance(m, nn.Embedding | nn.EmbeddingBag)}
        takes_ids = bool(tables) and batch.x.ndim <= 2 and not batch.x.is_floating_point()
        trial = cls(module, Traits(takes_ids, unnamed=_unnamed(module, batch)), arguments)
        batch = trial.prepare(batch)
        convolutions: list[tuple[tuple[int, ...], tuple[int, ...], int]] = []
        embeddings: list[str] = []
        blocks = Blocks(len(batch))

        def note_convolution(func: Any, input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
            output = func(input, *args, **kwargs)
            convolutions.append((tuple(input.shape[1:]), tuple(output.shape[2:]), len(blocks.seen)))
            return output

        def note_embedding(table: nn.Module, args: tuple[Tensor, ...], output: Tensor) -> None:
            if takes_ids and output.shape[:-1] == batch.x.shape and args and torch.equal(args[0], batch.x):
                embeddings.extend(name for name in tables if tables[name] is table)

        with ExitStack() as stack, evaluating(module), torch.inference_mode(False), torch.no_grad():
            for table in tables.values():
                stack.enter_context(table.register_forward_hook(note_embedding))
            for watcher in (blocks, Unfusing(), Interceptor(dict.fromkeys(CONVOLUTIONS, note_convolution))):
                stack.enter_context(watcher)
            squashing = stack.enter_context(Squashing())
            try:
                scores = trial._scores(module, batch)
            except (RuntimeError, IndexError) as error:
                raise ValueError(
                    f"{type(module).__name__} cannot run on rows of shape {tuple(batch.x.shape[1:])} and type "
                    f"{batch.x.dtype}: {error}. Check that X is what the module expects."
                ) from error
        stem = [grid for _, grid, n_blocks in convolutions if not n_blocks][-1:]
        grids: list[tuple[int, ...]] = [()] if embeddings else token_grids(tuple(batch.x.shape[1:]), stem)
        transformer = Architecture.of(blocks.found, len(batch), grids)
        if transformer and transformer.n_tokens == len(batch):  # then rows and tokens cannot be told apart
            return cls.inspect(module, batch.take(torch.tensor([0])), arguments)
        spatial = [number for number, (_, grid, _) in enumerate(convolutions) if math.prod(grid) > 1]
        traits = replace(
            trial.traits,
            embedding=embeddings[0] if embeddings else None,
            padding=Padding.of(batch, _pad_token(module, tables[embeddings[0]]) if embeddings else None),
            gives_probabilities=squashing.are_probabilities(scores),
            n_outputs=scores.shape[1],
            last_convolution=spatial[-1] if spatial else None,
            convolved_shape=convolutions[0][0] if convolutions else (),
            transformer=transformer,
        )
        return cls(module, traits, arguments)

    def prepare(self, batch: Batch) -> Batch:
        """The batch on the module's device and in its precision, with masks as weights that spare the padding."""
        batch = replace(
            batch,
            x=to_device(batch.x, self.device, torch.long if self.traits.takes_ids else self.dtype),
            others={key: self._moved(values) for key, values in batch.others.items()},
            target=None if batch.target is None else to_device(batch.target, self.device),
        )
        batch.present = self.traits.padding.present(batch) if self.traits.padding else None
        for kind in KINDS:
            if (masks := getattr(batch, kind)) is not None:
                weights = as_weights(to_device(masks, self.device), self.dtype)
                setattr(batch, kind, weights if batch.present is None else weights * batch.present)
        return batch

    def _moved(self, values: Tensor) -> Tensor:
        return to_device(values, self.device, self.dtype if values.is_floating_point() else None)

    def refiller(self, rows: Rows, rng: np.random.Generator) -> Refiller:
        if self.traits.padding and self.traits.takes_ids:
            return (WordSwapper if rows.alternatives else TokenRefiller)(rows, self.prepare, rng, self.traits.padding)
        return (TableRefiller if len(rows.shape) == 2 else Refiller)(rows, self.prepare, rng)

    def __call__(
        self, batch: Batch, *, eager: bool = True, watchers: Iterable[AbstractContextManager[Any]] | None = None
    ) -> Tensor:
        """The logits of a prepared batch. A probe gives `watchers`, which see the module's own operations."""
        module = self.eager if eager or self.traits.gives_probabilities else self.module
        with ExitStack() as stack:
            if mixed := self.mixed_precision and self.eager.training:
                stack.enter_context(torch.autocast(self.device.type, torch.bfloat16))
            if self.traits.fast and module is self.eager and Kernels.suit(module, batch.x):
                stack.enter_context(Kernels(for_probe=watchers is not None))
            for watcher in watchers or ():
                stack.enter_context(watcher)
            with Squashing() if self.traits.gives_probabilities else nullcontext() as squashing:
                scores = self._scores(module, batch)
            logits = two_sided(squashing.undo(scores) if squashing else scores)
            return logits.to(self.dtype) if mixed else logits

    def _scores(self, module: nn.Module, batch: Batch) -> Tensor:
        # The copy protects the batch from a `forward` that works in place.
        x = batch.x.clone()
        others = {key: values for key, values in batch.others.items() if key not in self.traits.unnamed}
        if batch.key is None or batch.key in self.traits.unnamed:
            return class_scores(module(x, **others, **self.arguments), len(batch))
        return class_scores(module(**{batch.key: x}, **others, **self.arguments), len(batch))


def _refuse_other_heads(module: nn.Module) -> None:
    problem = getattr(getattr(module, "config", None), "problem_type", None)
    if problem in ("multi_label_classification", "regression"):
        raise ValueError(
            f"The module's head is for {problem}, but here each row has exactly one label. Train one model for each "
            'label, or load this one with problem_type="single_label_classification".'
        )


def _unnamed(module: nn.Module, batch: Batch) -> tuple[str, ...]:
    if batch.key != "input_ids":
        return ()
    parameters = inspect.signature(module.forward).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return ()
    return tuple(key for key in ("input_ids", "attention_mask", "token_type_ids") if key not in parameters)


def _pad_token(module: nn.Module, table: Any) -> int | None:
    own = table.padding_idx
    return getattr(getattr(module, "config", None), "pad_token_id", None) if own is None else own


def uncompiled(module: Any) -> Any:
    return getattr(module, "_orig_mod", module)


@contextmanager
def evaluating(*modules: nn.Module) -> Iterator[None]:
    """Evaluation mode for a block. Each layer then gets its own mode back."""
    modes = [(layer, layer.training) for module in modules for layer in module.modules()]
    for module in modules:
        module.eval()
    try:
        yield
    finally:
        for layer, training in modes:
            layer.training = training
