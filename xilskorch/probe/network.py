"""A user's module behind one calling convention."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._utils.devices import to_device
from .._utils.modules import unwrapped
from ..data.batch import Batch
from ..data.masks import KINDS, as_weights
from ..data.rows import Rows, as_rows
from ..data.task import Classification
from ..refills.grids import GridRefiller
from ..refills.refiller import Refiller
from ..refills.tables import TableRefiller
from ..refills.tokens import TokenRefiller, WordSwapper
from .kernels.channels_last import Kernels
from .outputs import Squashing, class_scores, two_sided
from .traits import Traits


@dataclass
class Network:
    """Maps a batch to logits `(N, K)`, whatever the module takes and returns."""

    module: nn.Module
    traits: Traits
    arguments: dict[str, Any] = field(default_factory=dict)  # further keywords for `forward`
    blind: bool = False  # whether probes hold the masked features at zero, which gives wr's floor
    mixed_precision: bool = False  # whether passes in training mode run under bfloat16 autocast
    read: Callable[[Any], Rows] = as_rows  # for further data that is like X
    task: Classification = field(default_factory=Classification)

    def __post_init__(self) -> None:
        # A compiled graph has no second derivative, and hides its layers from hooks.
        self.eager = unwrapped(self.module)
        like = next((p for p in self.module.parameters() if p.is_floating_point()), torch.empty(0))
        self.device, self.dtype = like.device, like.dtype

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
        """What gives other contents to the marked part of these rows."""
        modality, padding = self.traits.modality, self.traits.padding
        if modality.is_grid:
            return GridRefiller(rows, self.prepare, rng, modality)
        if modality.kind == "text" and padding is not None:
            return (WordSwapper if rows.alternatives else TokenRefiller)(rows, self.prepare, rng, padding)
        return TableRefiller(rows, self.prepare, rng)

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
                scores = self.raw_scores(module, batch)
            logits = two_sided(squashing.undo(scores) if squashing else scores)
            return logits.to(self.dtype) if mixed else logits

    def raw_scores(self, module: nn.Module, batch: Batch) -> Tensor:
        """The module's output as `(N, outputs)`, be that logits or probabilities."""
        # The copy protects the batch from a `forward` that works in place.
        x = batch.x.clone()
        others = {key: values for key, values in batch.others.items() if key not in self.traits.unnamed}
        if batch.key is None or batch.key in self.traits.unnamed:
            return class_scores(module(x, **others, **self.arguments), len(batch))
        return class_scores(module(**{batch.key: x}, **others, **self.arguments), len(batch))
