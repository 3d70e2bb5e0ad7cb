"""Explainers that fit a simple model to the network's answers as segments of a row are set to zero."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np
import torch
from pydantic import PositiveInt
from scipy.special import binom
from scipy.stats import beta
from torch import Tensor

from .._utils.devices import to_device
from ..data.rows import chunks
from ..probe import Probe, at_class, sweep
from .base import Explainer
from .requirements import ONE_CLASS
from .segments import Segments, segment_rows

Design = tuple[np.ndarray, np.ndarray]  # which segments each sample keeps, and a matrix from answers to weights


def hidden_copies(probe: Probe, row: int, labels: Tensor, samples: np.ndarray) -> Iterator[tuple[int, Tensor]]:
    x = probe.inputs[row] if probe.create_graph else probe.inputs[row].detach()
    labels = to_device(labels, x.device)
    for kept in chunks(samples, probe.layout.rows_per_pass):
        yield row, x * to_device(torch.from_numpy(kept), x.device, x.dtype)[:, labels]


def _distinct_samples(samples: np.ndarray, nonzero_segments: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """One sample for each distinct input, and each sample's place among those. Hiding zeros gives no new input."""
    matters = np.bincount(nonzero_segments, minlength=samples.shape[1]) > 0
    packed = np.packbits(samples & matters, axis=1)
    _, distinct, repeats = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_index=True, return_inverse=True)
    return distinct, repeats


class _LinearFit(Explainer):
    """Each feature gets its segment's weight. Each distinct input is run only once."""

    segments: Segments
    family, cost = "surrogate", "up to `n_samples` forward"

    @abstractmethod
    def design(self, n_segments: int) -> Design: ...

    def answers(self, probe: Probe, logits: Tensor) -> Tensor:
        return logits

    def __call__(self, probe: Probe, target: Tensor) -> Tensor:
        segments = segment_rows(probe, self.segments)
        is_nonzero = (probe.inputs != 0).cpu()
        fits: list[tuple[Tensor, Tensor]] = []  # each row's solver, and the distinct input behind each of its samples

        def copies() -> Iterator[tuple[int, Tensor]]:
            for row, labels in enumerate(segments):
                samples, solver = self.design(int(labels.max()) + 1)
                distinct, repeats = _distinct_samples(samples, labels.expand_as(is_nonzero[row])[is_nonzero[row]])
                fits.append((torch.from_numpy(solver), torch.from_numpy(repeats)))
                yield from hidden_copies(probe, row, labels, samples[distinct])

        answers = sweep(probe, copies(), lambda logits, rows: at_class(self.answers(probe, logits), target[rows]))
        per_row = torch.cat(answers).cpu().double().split([*map(len, answers)])
        weights = (solver @ of_row[repeats] for of_row, (solver, repeats) in zip(per_row, fits, strict=True))
        maps = torch.stack([of_row[labels] for of_row, labels in zip(weights, segments, strict=True)])
        return to_device(maps, probe.inputs.device, probe.inputs.dtype)


@dataclass(frozen=True)
class LIME(_LinearFit):
    """A linear model of a class's probability as segments of the input are set to zero.

    The samples, the kernel and the ridge fit are those of the lime package's image explainer.

    Parameters
    ----------
    n_samples : int, default=2000
        The number of random sets of segments.
    segments : int, callable or None, default=None
        By default, quickshift superpixels for images, up to 32 windows for series, and single columns or tokens. An
        integer asks for a grid with that many cells along each axis. A callable gets one row, an image as `(H, W, C)`
        scaled to [0, 1], and returns an integer label per position.
    kernel_width : float, default=0.25
        Of the exponential kernel on the cosine distance between a sample and the whole row.
    random_state : int, default=0
        Seeds the draws. Every row starts from it, so a map does not depend on its batch.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ConvNet(), torch.rand(2, 1, 20, 20), LIME(n_samples=100, segments=4)).shape
    (2, 20, 20)
    """

    n_samples: PositiveInt = 2000
    segments: Segments = None
    kernel_width: float = 0.25
    random_state: int = 0

    trainable = False
    paper = "Ribeiro et al. 2016"

    def design(self, n_segments: int) -> Design:
        return _lime_design(n_segments, self.n_samples, self.kernel_width, self.random_state)

    def answers(self, probe: Probe, logits: Tensor) -> Tensor:
        return probe.network.task.probabilities(logits)


@lru_cache(maxsize=32)
def _lime_design(n_segments: int, n_samples: int, width: float, seed: int) -> Design:
    rng = np.random.RandomState(seed)
    rng.randint(0, 1000)  # lime spends its first draw on the segmentation
    drawn = rng.randint(0, 2, (n_samples, n_segments)).astype(bool)
    drawn[0] = True
    samples, counts = np.unique(drawn, axis=0, return_counts=True)
    distance = 1 - np.sqrt(samples.mean(1))
    weights = counts * np.exp(-0.5 * (distance / width) ** 2)
    centred = samples - np.average(samples, axis=0, weights=weights)
    weighted = centred.T * weights
    return samples, np.linalg.solve(weighted @ centred + np.eye(n_segments), weighted)


@dataclass(frozen=True)
class KernelShap(_LinearFit):
    """The Shapley values of a row's segments for a class's logit, which sum to z_c(x) − z_c(0).

    They are exact if `n_samples` covers all sets of segments. `segments` is as in `lime`.

    Parameters
    ----------
    n_samples : int, default=512
        The number of random sets of segments.
    segments : int, callable or None, default=None
        The parts of a row, as in `LIME`.
    random_state : int, default=0
        Seeds the draws. Every row starts from it, so a map does not depend on its batch.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ConvNet(), torch.rand(2, 1, 20, 20), KernelShap(segments=2)).shape
    (2, 20, 20)
    """

    n_samples: PositiveInt = 512
    segments: Segments = None
    random_state: int = 0

    paper = "Lundberg and Lee 2017"

    def design(self, n_segments: int) -> Design:
        return _shapley_design(n_segments, self.n_samples, self.random_state)


@lru_cache(maxsize=32)
def _shapley_design(count: int, n_samples: int, seed: int) -> Design:
    sizes = np.arange(1, count)
    mass = 1 / (sizes * (count - sizes))  # of the kernel on all sets of one size
    if 2**count <= max(n_samples, 2):
        inner = np.array([*product([False, True], repeat=count)])[1:-1]
        weights = (mass / binom(count, sizes))[inner.sum(1) - 1]
    else:  # sets are drawn by the kernel, each with its complement
        rng, half = np.random.default_rng(seed), max(n_samples // 2 - 1, 1)
        drawn = rng.random((half, count)).argsort(1) < rng.choice(sizes, (half, 1), p=mass / mass.sum())
        inner, weights = np.concatenate([drawn, ~drawn]), np.ones(2 * half)
    # An even split of the whole change, plus a fit among the weights that sum to zero.
    shares, roots = inner.mean(1, keepdims=True), np.sqrt(weights)
    fit = np.linalg.pinv(roots[:, None] * (inner - shares), rtol=1e-9) * roots
    whole = 1 / count - fit @ shares
    samples = np.concatenate([np.ones((1, count), bool), np.zeros((1, count), bool), inner])
    return samples, np.hstack([whole, -whole - fit.sum(1, keepdims=True), fit])


@dataclass(frozen=True)
class Anchors(Explainer):
    """The fewest segments that keep a prediction whichever others are set to zero. The map is 1 on them.

    A beam search for a set that keeps class c in a share `precision` of the samples, with 95 % confidence. Each
    other segment is hidden in half of them. `segments` is as in `lime`.

    Parameters
    ----------
    precision : float, default=0.95
        The share of the samples that must keep the class.
    n_samples : int, default=200
        The number of random sets of segments.
    beam_size : int, default=2
        The number of sets that the search keeps in each round.
    segments : int, callable or None, default=None
        The parts of a row, as in `LIME`.
    random_state : int, default=0
        Seeds the draws. Every row starts from it, so a map does not depend on its batch.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ConvNet(), torch.rand(2, 1, 20, 20), Anchors(segments=2)).shape
    (2, 20, 20)
    """

    requires = (ONE_CLASS,)

    precision: float = 0.95
    n_samples: PositiveInt = 200
    beam_size: PositiveInt = 2
    segments: Segments = None
    random_state: int = 0

    trainable = False
    family, cost = "surrogate", "16 forward per candidate, and `n_samples` for the best"
    paper, from_survey = "Ribeiro et al. 2018", True

    def __call__(self, probe: Probe, target: Tensor) -> Tensor:
        rows = enumerate(segment_rows(probe, self.segments))
        return torch.stack([self._search(probe, row, labels, target)[labels] for row, labels in rows]).to(probe.inputs)

    def _search(self, probe: Probe, row: int, labels: Tensor, target: Tensor) -> Tensor:
        rng, count = np.random.default_rng(self.random_state), int(labels.max()) + 1

        def hits(sets: np.ndarray, n_samples: int) -> np.ndarray:
            samples = (sets[:, None] | (rng.random((n_samples, count)) < 0.5)).reshape(-1, count)
            same = sweep(probe, hidden_copies(probe, row, labels, samples), lambda z, _: z.argmax(1) == target[row])
            return same[row].view(len(sets), n_samples).sum(1).cpu().numpy()

        beam = np.zeros((1, count), bool)
        while True:
            kept = hits(beam, self.n_samples)
            beam = beam[np.argsort(-kept, kind="stable")[: self.beam_size]]
            if beam[0].all() or beta.ppf(0.05, kept.max(), self.n_samples - kept.max() + 1) >= self.precision:
                return torch.from_numpy(beam[0])
            grown = np.unique((beam[:, None] | np.eye(count, dtype=bool))[~beam], axis=0)
            beam = grown[np.argsort(-hits(grown, 16), kind="stable")[: 2 * self.beam_size]]
