"""A user's module behind one calling convention."""

import inspect
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from .._utils.devices import to_device
from .._utils.modules import parallel_wrapper, unwrapped
from ..data.batch import Batch, RowSource
from ..data.masks import KINDS, as_weights
from ..data.reading import as_rows
from ..data.records import TOKENIZER_KEYS
from ..data.rows import Rows
from ..data.task import Classification, Regression, Task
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
    autocast: torch.dtype | None = None  # the precision of the module's passes, if it is not the weights'
    parallel: DistributedDataParallel | None = None  # the wrapper that shares its gradients with other processes
    read: Callable[[Any], Rows] = as_rows  # for further data that is like X
    task: Task = field(default_factory=Classification)

    def __post_init__(self) -> None:
        # A compiled graph has no second derivative, and hides its layers from hooks.
        self.eager = unwrapped(self.module)
        wrapper = parallel_wrapper(self.module)
        if wrapper is not None:
            self.module, self.parallel = wrapper.module, wrapper
        like = next((p for p in self.module.parameters() if p.is_floating_point()), torch.empty(0))
        self.device, self.dtype = like.device, like.dtype

    @property
    def n_logits(self) -> int:
        return self.task.n_logits(self.traits.n_outputs)

    def prepare(self, batch: Batch) -> Batch:
        """The batch on the module's device and in its precision, with masks as weights that spare the padding."""
        batch = replace(
            batch,
            x=to_device(batch.x, self.device, torch.long if self.traits.takes_ids else self.dtype),
            others={key: self._moved(values) for key, values in batch.others.items()},
            target=None if batch.target is None else self._moved(batch.target),
            sample_weight=None if batch.sample_weight is None else self._moved(batch.sample_weight),
        )
        batch.present = self.traits.padding.present(batch) if self.traits.padding else None
        for kind in KINDS:
            masks = getattr(batch, kind)
            if masks is not None:
                weights = as_weights(to_device(masks, self.device), self.dtype)
                setattr(batch, kind, weights if batch.present is None else weights * batch.present)
        return batch

    def _moved(self, values: Tensor) -> Tensor:
        return to_device(values, self.device, self.dtype if values.is_floating_point() else None)

    def refiller(self, rows: RowSource, rng: np.random.Generator) -> Refiller:
        """What gives other contents to the marked part of these rows."""
        modality, padding = self.traits.modality, self.traits.padding
        if modality.is_grid:
            return GridRefiller(rows, self.prepare, rng, modality)
        if modality.kind == "text" and padding is not None:
            swaps_words = rows.marked_words is not None and rows.marked_words.alternatives
            return (WordSwapper if swaps_words else TokenRefiller)(rows, self.prepare, rng, padding)
        return TableRefiller(rows, self.prepare, rng)

    def __call__(
        self,
        batch: Batch,
        *,
        eager: bool = True,
        main: bool = False,
        watchers: Iterable[AbstractContextManager[Any]] | None = None,
    ) -> Tensor:
        """The logits of a prepared batch.

        Without `eager`, a compiled module runs compiled. Each training step has one `main` pass, which tells `parallel`
        that a backward pass will follow. A probe gives `watchers`, which see the module's own operations.
        """
        gives_probabilities = self._gives_probabilities
        eager = eager or gives_probabilities or self.module is self.eager
        module = self.eager if eager else self.module
        with ExitStack() as stack:
            if main and self.parallel is not None:
                module = self.parallel
                if eager and self.parallel.module is not self.eager:
                    stack.enter_context(torch.compiler.set_stance("force_eager"))
            if self.autocast is not None:
                stack.enter_context(torch.autocast(self.device.type, self.autocast))
            if self.traits.fast and eager and Kernels.suit(self.eager, batch.x):
                stack.enter_context(Kernels(for_probe=watchers is not None))
            for watcher in watchers or ():
                stack.enter_context(watcher)
            with Squashing() if gives_probabilities else nullcontext() as squashing:
                scores = self.raw_scores(module, batch)
            logits = squashing.undo(scores) if squashing else scores
            if logits.shape[1] < self.task.n_logits(logits.shape[1]):
                logits = two_sided(logits)
            return logits if self.autocast is None else logits.to(self.dtype)

    @property
    def _gives_probabilities(self) -> bool:
        if isinstance(self.task, Regression):  # its last sigmoid is a part of the prediction
            return False
        if self.eager.training and self.traits.trains_on_probabilities is not None:
            return self.traits.trains_on_probabilities
        return self.traits.gives_probabilities

    def raw_scores(self, module: nn.Module, batch: Batch) -> Tensor:
        """The module's output as `(N, outputs)`, be that logits or probabilities."""
        # The copy protects the batch from a `forward` that works in place.
        x = batch.x.clone()
        others = {key: values for key, values in batch.others.items() if key not in self.traits.unnamed}
        if batch.key is None or batch.key in self.traits.unnamed:
            return class_scores(module(x, **others, **self.arguments), len(batch))
        return class_scores(module(**{batch.key: x}, **others, **self.arguments), len(batch))


def unnamed_inputs(module: nn.Module, batch: Batch) -> tuple[str, ...]:
    """The entries of a tokenizer's output that `forward` has no parameter for."""
    if batch.key != "input_ids":
        return ()
    parameters = inspect.signature(module.forward).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return ()
    return tuple(key for key in TOKENIZER_KEYS if key not in parameters)
