"""Which rows are worth a person's time."""

import warnings
from collections.abc import Callable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from scipy.stats import rankdata
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor

from ..data.task import MultiLabel, Regression
from ..evaluation.context import EvaluationContext
from ..evaluation.explaining import suited
from ..explainers import Explainer
from ..probe import Probe

_SIDE, _WORDS = 7, 1024  # maps are compared on so many cells along each axis, or bins of token ids

# It puts the best of the candidates first, given the rows that were seen before, and the number wanted.
Strategy = Callable[[EvaluationContext, np.ndarray, np.ndarray, int, Sequence[Explainer] | None], np.ndarray]


def uncertainty(context: EvaluationContext, candidates: np.ndarray, *_: object) -> np.ndarray:
    """The smallest margins between the two most probable classes, or between having a label and not."""
    task = context.network.task
    if isinstance(task, Regression):
        raise ValueError("uncertainty needs probabilities, but the model predicts numbers. Choose another strategy.")
    probabilities = context.probabilities(candidates)
    if isinstance(task, MultiLabel):
        margins = np.abs(probabilities - 0.5).min(1)
    else:
        top = np.sort(probabilities)
        margins = top[:, -1] - top[:, -2]
    return candidates[margins.argsort(kind="stable")]


def disagreement(
    context: EvaluationContext, candidates: np.ndarray, seen: np.ndarray, n: int, explainers: Sequence[Explainer] | None
) -> np.ndarray:
    """The lowest mean rank correlation between the explainers' maps."""
    explainers = explainers or suited(context, ["saliency", "input_x_gradient", "attention_rollout", "grad_cam"])[:3]
    if len(explainers) < 2:
        raise ValueError("disagreement needs two explainers at least.")
    agreement = []
    for maps, probe in context.maps(explainers, candidates):
        sizes = np.stack([_coarse(own, probe).cpu().numpy() for own in maps], axis=1)
        present = [slice(None)] * len(sizes) if probe.present is None else probe.present_in_map.flatten(1).cpu() > 0  # type: ignore[union-attr]
        for own, kept in zip(sizes, present, strict=True):
            ranks = rankdata(own[:, kept], axis=1)
            ranks = _unit(ranks - ranks.mean(1, keepdims=True))
            agreement.append((ranks @ ranks.T)[np.triu_indices(len(ranks), 1)].mean())
    return candidates[np.argsort(agreement, kind="stable")]


def clusters(
    context: EvaluationContext, candidates: np.ndarray, seen: np.ndarray, n: int, explainers: Sequence[Explainer] | None
) -> np.ndarray:
    """The row at the centre of each k-means cluster of maps. Large clusters with no row that was seen come first."""
    rows = np.concatenate([candidates, seen])
    parts = context.maps(explainers or suited(context, ["saliency"]), rows)
    features = np.concatenate([np.hstack([_features(explained, probe) for explained in maps]) for maps, probe in parts])
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # fewer distinct maps than clusters
        means = KMeans(min(n + len(seen), len(rows)), n_init=3, random_state=0).fit(features)
    members, visited = np.split(means.labels_, [len(candidates)])
    distances = np.linalg.norm(features[: len(candidates)] - means.cluster_centers_[members], axis=1)
    by_distance = np.lexsort((distances, members))
    place = np.empty_like(by_distance)
    place[by_distance] = np.arange(len(members)) - np.searchsorted(members[by_distance], members[by_distance])
    turn = place + np.bincount(visited, minlength=means.n_clusters)[members]
    return candidates[np.lexsort((-np.bincount(members)[members], turn))]


def random(context: EvaluationContext, candidates: np.ndarray, *_: object) -> np.ndarray:
    """The candidates come in random order."""
    return candidates


STRATEGIES: dict[str, Strategy] = {
    strategy.__name__: strategy for strategy in (clusters, uncertainty, disagreement, random)
}


def _coarse(maps: Tensor, probe: Probe) -> Tensor:
    """The size of each entry `(N, cells)`, averaged over neighbouring pixels in an image."""
    sizes = maps.abs().float()
    return (F.adaptive_avg_pool2d(sizes, _SIDE) if probe.layout.is_image else sizes).flatten(1)


def _features(maps: Tensor, probe: Probe) -> np.ndarray:
    """Texts are alike if the same words count, and other rows if the same places do."""
    sizes = _coarse(maps, probe).square()
    if probe.layout.is_tokens:
        sizes = torch.zeros(len(sizes), _WORDS).to(sizes).scatter_add(1, probe.batch.x % _WORDS, sizes)
    return _unit(sizes.cpu().numpy())


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)
