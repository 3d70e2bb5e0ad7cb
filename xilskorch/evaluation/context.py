"""Running a trained model on data without changing anything about it."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from operator import or_
from typing import Any

import numpy as np
import torch
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted
from skorch import NeuralNet
from torch import Tensor, nn
from tqdm import tqdm

from .._utils.memory import reusing_memory
from .._utils.modules import evaluating, unwrapped
from .._utils.pausing import pause
from .._utils.randomness import seeded
from ..data.batch import Batch
from ..data.fingerprints import fingerprints
from ..data.labels import resolve_classes
from ..data.masks import to_array
from ..data.modality import StatedModality
from ..data.reading import as_rows
from ..data.rows import Rows, chunks, labelled
from ..data.task import Classification, Regression, Task
from ..data.with_masks import WithMasks
from ..explainers import Explainer
from ..probe import Layout, Needs, Network, Probe, inspect_module, with_fast_kernels
from ..probe.inspection import check_outputs
from .opaque import as_network, can_answer
from .tasks import task_of

_PATIENCE = 2  # seconds before a progress bar shows


class MissingMasksError(ValueError):
    """A measure was asked for without masks."""


@dataclass
class EvaluationContext:
    """A network in evaluation mode, and the rows to examine it on."""

    network: Network
    rows: Rows
    verbose: bool = False
    was_tried: bool = False  # on the fast kernels, for explainers with many passes
    trained_on: np.ndarray | None = None  # the fingerprints of its training rows, if the model knows them

    @cached_property
    def with_feedback(self) -> dict[str, np.ndarray]:
        """For each kind of mask that is given, the rows that have one."""
        return self.network.refiller(self.rows, np.random.default_rng(0)).with_feedback

    def annotated(self) -> np.ndarray:
        """The positions of the rows that have a mask, of which a measure needs some."""
        positions = self.with_feedback.get("masks")
        if positions is None:
            raise MissingMasksError("This measure needs masks. Pass masks=, or WithMasks(X, masks) as X.")
        require_feedback(len(positions))
        return positions

    @property
    def labels(self) -> np.ndarray:
        return labelled(self.rows)

    @cached_property
    def answers(self) -> np.ndarray:
        """The probabilities or the predicted numbers of all rows as they are."""
        return self.probabilities(np.arange(len(self.rows)))

    @torch.no_grad()
    def probabilities(self, positions: np.ndarray, change: Callable[[Batch], Batch] | None = None) -> np.ndarray:
        """The answers `(N, K)` for some rows, each batch of which may be changed first."""
        # Small results that were kept one by one would split the freed memory of each batch, and none would be reused.
        logits = torch.empty(len(positions), self.network.n_logits, dtype=torch.float64)
        for part, (_, batch) in zip(logits.split(self.rows_per_pass), self.batches(positions), strict=False):
            part.copy_(self.network(change(batch) if change else batch))
        if not logits.isfinite().all():
            raise ValueError("The model's output is not finite. Check its weights.")
        return self.network.task.answers(logits).numpy()

    def was_trained_on(self) -> np.ndarray:
        """For each row, whether the model is known to have been trained on it."""
        if self.trained_on is None:
            return np.zeros(len(self.rows), bool)
        found = np.empty(len(self.rows), np.uint64)
        for part in chunks(np.arange(len(self.rows)), self.rows_per_pass):
            found[part] = fingerprints(self.rows.batch(part))
        return np.isin(found, self.trained_on)

    @property
    def rows_per_pass(self) -> int:
        return Layout(self.rows.shape[1:], self.network.traits).rows_per_pass

    @cached_property
    def task(self) -> Task:
        """The network's, with the label of each output. For a bare classifier they follow from y, as in a fit."""
        return self._task_for(self.labels)

    @cached_property
    def true_targets(self) -> np.ndarray:
        """Numbers are in y's units, as the answers are."""
        task = self.task
        return self.rows.encoded(Regression(task.classes) if isinstance(task, Regression) else task)

    def targets(self, target: Any) -> np.ndarray | None:
        """The output to explain in each row, for one label or one per row."""
        if target is None:
            return None
        labels, size = np.atleast_1d(to_array(target)), len(self.rows)
        if labels.shape not in ((1,), (size,)):
            raise ValueError(f"target must be one label or {size} of them, but has shape {labels.shape}.")
        return np.broadcast_to(self._task_for(labels).outputs_of(labels, "target"), size)

    def _task_for(self, y: np.ndarray) -> Task:
        task, n_outputs = self.network.task, self.network.n_logits
        if not isinstance(task, Classification):
            return task
        fits = task.classes is not None and len(task.classes) == n_outputs
        return Classification(resolve_classes(y, n_outputs, self.network.eager, task.classes if fits else None))

    def batches(self, positions: np.ndarray) -> Iterator[tuple[np.ndarray, Batch]]:
        """The rows at `positions`, a chunk at a time. Long work gets a progress bar, if someone is watching."""
        watched = self.verbose and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        with tqdm(total=len(positions), unit="rows", delay=_PATIENCE, leave=False, disable=not watched) as bar:
            for chunk in chunks(positions, self.rows_per_pass):
                pause()
                yield chunk, self.network.prepare(self.rows.batch(chunk))
                bar.update(len(chunk))

    def maps(
        self, explainers: Sequence[Explainer], positions: np.ndarray, targets: np.ndarray | None = None
    ) -> Iterator[tuple[list[Tensor], Probe]]:
        """Each explainer's maps of the rows at `positions`, a chunk at a time, with the probe that they share."""
        needs = reduce(or_, (explainer.needs for explainer in explainers), Needs())
        if not self.was_tried and any(explainer.many_passes for explainer in explainers):
            self.network, self.was_tried = with_fast_kernels(self.network, self.rows, many_passes=True), True
        for chunk, batch in self.batches(positions):
            probe = Probe(self.network, batch, needs)
            target = probe.predicted if targets is None else torch.as_tensor(targets[chunk]).to(probe.predicted)
            yield [_maps(explainer, probe, target) for explainer in explainers], probe


@torch.enable_grad()
def _maps(explainer: Explainer, probe: Probe, target: Tensor) -> Tensor:
    maps = explainer.to_map(explainer.attribute(probe, target), probe.layout).detach()
    if not (maps.isfinite().all() and probe.logits.isfinite().all()):
        raise ValueError(f"{explainer.name} gave a map that is not finite. Check the model's weights.")
    return maps


def require_feedback(n_rows: int) -> None:
    if not n_rows:
        raise ValueError(
            "The masks are all zero, so there is no row to score. In a search, choose folds that each "
            "hold some annotated rows."
        )


@contextmanager
def examining(
    net: Any, X: Any, y: Any = None, masks: Any = None, reward_masks: Any = None, *, any_model: bool = False
) -> Iterator[EvaluationContext]:
    """Unwrap a search, a Pipeline, a skorch net or a bare module. Modes and random state are put back.

    With `any_model`, a regressor or anything with `predict_proba` will do. With reward masks alone, their outside is
    the mask.
    """
    net = getattr(net, "best_estimator_", net)
    if any_model and not has_module(net) and can_answer(net):
        network, rows = as_network(net, X, y, masks, reward_masks)
        yield EvaluationContext(network, rows.with_outside_masked(), verbose=True)
        return
    while isinstance(net, Pipeline):
        if len(net) > 1:
            if isinstance(X, WithMasks) and masks is None:
                X, masks, reward_masks = X.X, X.masks, X.reward_masks if reward_masks is None else reward_masks
            X = net[:-1].transform(X)
        net = net[-1]
    if isinstance(net, NeuralNet):
        check_is_fitted(net)
    elif not isinstance(net, nn.Module):
        raise TypeError(
            "net must be a fitted skorch net such as XILClassifier, a Pipeline or refitted search that ends in one, "
            f"{'a regressor, anything with predict_proba, ' if any_model else ''}or a torch module, but got "
            f"{type(net).__name__}."
        )
    module = net if isinstance(net, nn.Module) else net.module_
    device = next(module.parameters(), torch.empty(0)).device
    with seeded(0, device), evaluating(module), torch.inference_mode(False), reusing_memory():
        read = getattr(net, "get_rows", partial(as_rows, module=unwrapped(module)))
        rows = read(X, y, masks, reward_masks).with_outside_masked()
        network = inspect_module(module, rows.head(), stated=StatedModality.by(net))
        network = replace(network, read=read, task=task_of(net, network, rows))
        check_outputs(network)
        known = net.traits_for(rows.head()) if hasattr(net, "traits_for") else None
        fast = replace(network.traits, fast=True)
        if fast == known:  # its fit made the trial
            network.traits = fast
        verbose, trained_on = bool(getattr(net, "verbose", True)), getattr(net, "trained_on_", None)
        yield EvaluationContext(with_fast_kernels(network, rows), rows, verbose, trained_on=trained_on)


def has_module(net: Any) -> bool:
    """Whether a model is a torch module, or ends in one."""
    net = getattr(net, "best_estimator_", net)
    return has_module(net[-1]) if isinstance(net, Pipeline) else isinstance(net, NeuralNet | nn.Module)
