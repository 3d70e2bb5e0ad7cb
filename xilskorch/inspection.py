"""Running a trained model on data without changing anything about it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted
from skorch import NeuralNet
from torch import Tensor, nn
from tqdm import tqdm

from .explainers import Explainer, as_explainer
from .feedback import WithMasks, to_array
from .labels import encode, resolve_classes
from .memory import reusing_memory
from .probe import Layout, Network, Probe, evaluating, tuned
from .randomness import seeded
from .rows import Batch, Rows, as_rows, chunks

_PATIENCE = 2  # seconds before a progress bar shows


@dataclass
class Subject:
    """A network in evaluation mode, and the rows to examine it on."""

    network: Network
    rows: Rows
    known_classes: np.ndarray | None
    verbose: bool = False

    def classes(self, y: np.ndarray) -> np.ndarray:
        """The label of each output. For a bare module they follow from y, as they would in a fit."""
        n_outputs = self.network.traits.n_classes
        known = self.known_classes is not None and len(self.known_classes) == n_outputs
        return resolve_classes(y, n_outputs, self.network.eager, self.known_classes if known else None)

    def batches(self, positions: np.ndarray) -> Iterator[tuple[np.ndarray, Batch]]:
        """The rows at `positions`, a chunk at a time. Long work gets a progress bar, if someone is watching."""
        size = Layout(self.rows.shape[1:], self.network.traits).rows_per_pass
        watched = self.verbose and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        with tqdm(total=len(positions), unit="rows", delay=_PATIENCE, leave=False, disable=not watched) as bar:
            for chunk in chunks(positions, size):
                yield chunk, self.network.prepare(self.rows.batch(chunk))
                bar.update(len(chunk))

    def maps(
        self, explainer: Explainer, positions: np.ndarray, targets: np.ndarray | None = None
    ) -> Iterator[tuple[Tensor, Probe]]:
        """The maps of the rows at `positions`, a chunk at a time, each with its probe."""
        for chunk, batch in self.batches(positions):
            probe = Probe(self.network, batch, explainer.needs)
            target = probe.predicted if targets is None else torch.as_tensor(targets[chunk]).to(probe.predicted)
            with torch.enable_grad():
                maps = explainer.to_map(explainer(probe, target), probe.layout).detach()
            if not (maps.isfinite().all() and probe.logits.isfinite().all()):
                raise ValueError(f"{explainer.name} gave a map that is not finite. Check the model's weights.")
            yield maps, probe


@contextmanager
def examining(net: Any, X: Any, y: Any = None, masks: Any = None) -> Iterator[Subject]:
    """Unwrap a search, a Pipeline, a skorch net or a bare module. Modes and random state are put back."""
    net = getattr(net, "best_estimator_", net)
    while isinstance(net, Pipeline):
        if len(net) > 1:
            if isinstance(X, WithMasks) and masks is None:
                X, masks = X.X, X.masks
            X = net[:-1].transform(X)
        net = net[-1]
    if isinstance(net, NeuralNet):
        check_is_fitted(net)
    elif not isinstance(net, nn.Module):
        raise TypeError(
            f"net must be a fitted XILClassifier or skorch net, a Pipeline or refitted search that ends in one, "
            f"or a torch module, but got {type(net).__name__}."
        )
    module = net if isinstance(net, nn.Module) else net.module_
    device = next(module.parameters(), torch.empty(0)).device
    with seeded(0, device), evaluating(module), torch.inference_mode(False), reusing_memory():
        rows = getattr(net, "get_rows", as_rows)(X, y, masks)
        network = tuned(Network.inspect(module, rows.head()), rows)
        yield Subject(network, rows, getattr(net, "classes_", None), bool(getattr(net, "verbose", True)))


def explain(net: Any, X: Any, explainer: Any = "input_gradient", target: Any = None) -> np.ndarray:
    """One map per row.

    Parameters
    ----------
    net
        A fitted `XILClassifier`, a Pipeline or search that ends in one, or a bare `nn.Module`.
    explainer
        A name, an `Explainer` or a captum attribution class.
    target
        The label to explain, or one per row. By default each row's predicted class.

    Returns
    -------
    maps : ndarray
        `(N, H, W)` for images, with channels summed; `(N, T)` for token ids; X's shape otherwise.
    """
    explainer = as_explainer(explainer)
    with examining(net, X) as subject:
        size, targets = len(subject.rows), None
        if target is not None:
            labels = np.atleast_1d(to_array(target))
            if labels.shape not in ((1,), (size,)):
                raise ValueError(f"target must be one label or {size} of them, but has shape {labels.shape}.")
            targets = np.broadcast_to(encode(labels, subject.classes(labels), "target"), size)
        return np.concatenate([to_array(maps) for maps, _ in subject.maps(explainer, np.arange(size), targets)])
