"""Explainers that make masks from clusters of a model's own channels, and score the image under each."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import pdist
from sklearn.cluster import KMeans
from torch import Tensor

from .._utils.devices import to_device
from ..probe import Needs, Probe, Transformer, normalise, sweep
from ..probe.features import before_block
from .attention import _OnAttention
from .cam import _OnLayer
from .requirements import ATTENTION, IMAGES, LAYER, PROBABILITIES, STREAM
from .sampling import draw


def _coverage_mean(scores: Tensor, masks: Tensor) -> Tensor:
    """Σ s_k M_k / Σ M_k. A position that no mask covers gets the lowest score."""
    coverage = masks.sum(0)
    return torch.where(coverage > 0, torch.tensordot(scores, masks, 1) / coverage, scores.min())


@dataclass(frozen=True, eq=False)
class ViTCX(_OnLayer):
    """Masks from merged channels, each scored against the same noise without the mask.

    Σ s_k M_k / Σ M_k with s_k = p_c(x ⊙ M_k + ε_k) − p_c(x + ε_k) + p_c(x) and ε_k = (1 − M_k) ⊙ N(0, `noise`²).
    Channels within the cosine distance `threshold` of each other are merged.

    Parameters
    ----------
    layer : str or None, default=None
        A name from `named_modules()`. By default the last convolution, or the input of a transformer's last block.
    threshold : float, default=0.1
        Channels within this cosine distance of each other are merged.
    noise : float, default=0.1
        The deviation of the noise.
    random_state : int, default=0
        Seeds the draws. Every row starts from it, so a map does not depend on its batch.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ViT(), torch.rand(2, 1, 20, 20), ViTCX()).shape
    (2, 20, 20)
    """

    threshold: float = 0.1
    noise: float = 0.1
    random_state: int = 0

    name = "vit_cx"
    trainable = False
    requires = (IMAGES, LAYER, PROBABILITIES)
    family, cost, paper = "perturbation", "2 forward per mask", "Xie et al. 2023"

    def __call__(self, probe: Probe, target: Tensor) -> Tensor:
        features, x = self.features(probe, target), probe.inputs.detach()
        masks = [self._merged(channels) for channels in features.values.detach()]
        noise = self.noise * draw(probe, np.random.default_rng(self.random_state).standard_normal, probe.layout.shape)

        def copies() -> Iterator[tuple[int, Tensor]]:
            for row, row_masks in enumerate(masks):
                for cells in row_masks.split(probe.layout.rows_per_pass):
                    kept = features.to_input(cells)
                    noisy = x[row] + (1 - kept) * noise
                    yield row, torch.stack([noisy - (1 - kept) * x[row], noisy], 1).flatten(0, 1)

        answers = sweep(probe, copies(), lambda logits, rows: probe.probability(logits, target[rows]))
        rows = zip(answers, probe.probability(probe.logits.detach(), target), masks, strict=True)
        return features.to_input(
            torch.stack([_coverage_mean(p[::2] - p[1::2] + whole, row_masks) for p, whole, row_masks in rows])
        )

    def _merged(self, channels: Tensor) -> Tensor:
        masks = normalise(channels)
        if len(masks) > 1:
            distances = np.nan_to_num(pdist(masks.flatten(1).cpu().double().numpy(), "cosine"), nan=1).clip(0)
            groups = torch.from_numpy(fcluster(linkage(distances, "complete"), self.threshold, "distance")).long() - 1
            masks = normalise(torch.tensordot(F.one_hot(groups).T.to(masks), masks, 1))
        return masks[:, None]


@dataclass(frozen=True)
class TIS(_OnAttention):
    """Sets of patches from k-means on all blocks' channels, each scored with the other tokens removed.

    Σ s_k M_k / Σ M_k, where M_k is the top half of a centroid's patches and s_k is p_c on those alone.

    Parameters
    ----------
    n_masks : int, default=128
        The number of masks.
    random_state : int, default=0
        Seeds the draws. Every row starts from it, so a map does not depend on its batch.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> explain(models.ViT(), torch.rand(2, 1, 20, 20), TIS(n_masks=8)).shape
    (2, 20, 20)
    """

    n_masks: PositiveInt = 128
    random_state: int = 0

    trainable = False
    requires = (IMAGES, ATTENTION, STREAM, PROBABILITIES)
    needs = Needs(attention=True)
    family, cost, paper = "perturbation", "`n_masks` forward on half the tokens", "Englebert et al. 2023"

    def scores(self, transformer: Transformer) -> Tensor:
        outputs = [*transformer.inputs[1:], transformer.by_row(transformer.probe.blocks.stream)]  # type: ignore[arg-type]
        masks = (self._masks(transformer, row.T) for row in torch.cat(outputs, 2).detach()[:, transformer.placed])
        return torch.stack(
            [_coverage_mean(_answers(transformer, row, row_masks), row_masks) for row, row_masks in enumerate(masks)]
        )

    def _masks(self, transformer: Transformer, channels: Tensor) -> Tensor:
        points = channels.unique(dim=0).cpu().double().numpy()
        if len(points) > self.n_masks:
            points = KMeans(self.n_masks, n_init=1, random_state=self.random_state).fit(points).cluster_centers_
        centres = to_device(torch.from_numpy(points), channels.device, channels.dtype)
        masks = channels.new_ones(len(points), transformer.n_tokens)
        top = centres.topk((centres.shape[1] + 1) // 2).indices
        masks[:, transformer.placed] = torch.zeros_like(centres).scatter(1, top, 1)
        return masks


@torch.no_grad()
def _answers(transformer: Transformer, row: int, masks: Tensor) -> Tensor:
    """p_c of one row, for each set of tokens."""
    probe, answers = transformer.probe, []
    for kept in masks.nonzero()[:, 1].view(len(masks), -1, 1).split(probe.layout.rows_per_pass):

        def drop(stream: Tensor, kept: Tensor = kept) -> Tensor:
            return transformer.by_row(transformer.by_row(stream).take_along_dim(kept, 1))

        rows = torch.full((len(kept),), row, device=kept.device)
        logits = probe.logits_at(probe.inputs[rows], rows, [before_block(probe, 0, drop)])
        answers.append(probe.probability(logits, transformer.target[rows]))
    return torch.cat(answers)
