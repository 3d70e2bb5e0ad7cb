"""The background: what looks like the rim of a photo rather than like its middle."""

import numpy as np
import torch
from scipy import ndimage
from sklearn.ensemble import ExtraTreesClassifier
from torch import Tensor

from ..sample import Sample
from .canvas import blurred
from .palette import Palette

_ROUNDS, _SURVEYED_ROWS = 3, 256
_OWN_SHARE = 0.5  # of a photo's own rim in the colours that count as its background
_WITHIN_A_ROW = np.pad(ndimage.generate_binary_structure(2, 1)[None, None], [(1, 1), (1, 1), (0, 0), (0, 0)])


class Background:
    def __init__(self, planes: Tensor, palette: Palette) -> None:
        self.palette = palette
        sides = [torch.linspace(-1, 1, side).abs() for side in planes.shape[2:]]
        self.rim = torch.maximum(sides[0][:, None], sides[1]) >= 0.86
        self.prior = 4 * (torch.hypot(sides[0][:, None], sides[1]) - 0.75)  # the log odds of background
        codes = palette(planes[:_SURVEYED_ROWS])
        rim, middle = (self._shares(codes, part.expand_as(codes)) for part in (self.rim, self.prior < -1.6))
        self.behind, self.subject = rim.mean(0), middle.mean(0)
        self.contrast = float((rim - middle).abs().sum(1).mean() / 2)  # near 0 if a photo is alike all over
        for _ in range(_ROUNDS):
            is_behind = self._odds(codes)[:, 0] > 0
            self.behind, self.subject = (self._shares(codes, part).mean(0) for part in (is_behind, ~is_behind))

    def outline(self, planes: Tensor) -> Tensor:
        """A spot on the subject may have the same colour, but does not reach the rim. The corners always count."""
        is_subject = ndimage.binary_fill_holes((self._odds(self.palette(planes)) <= 0).numpy(), _WITHIN_A_ROW)
        return ~torch.from_numpy(is_subject) | (self.prior > 2)

    def chances(self, planes: Tensor, sample: Sample, hidden: Tensor | None = None) -> np.ndarray:
        """Of each class, from the colour and the grain of the background along each side. `hidden` does not count."""
        counts = (self._odds(self.palette(planes)) > 0) & self.rim
        counts = counts if hidden is None else counts & ~hidden
        height, width = planes.shape[2:]
        sides = (
            np.s_[..., : height // 8 + 1, :],
            np.s_[..., -height // 8 :, :],
            np.s_[..., : width // 8 + 1],
            np.s_[..., -width // 8 :],
        )
        features = []
        for side in sides:
            values = planes[side].masked_fill(~counts[side], torch.nan)
            colour = values.flatten(2).nanmedian(2).values
            grain = values.diff(dim=3).abs().flatten(1).nanmedian(1).values
            features += [colour, colour - colour.mean(1, keepdim=True), grain[:, None]]
        with_gaps = torch.cat(features, 1)
        table = torch.where(with_gaps.isnan(), with_gaps.nanmedian(0).values, with_gaps).nan_to_num().numpy()
        forest = ExtraTreesClassifier(40, min_samples_leaf=2, class_weight="balanced", random_state=0)
        return forest.fit(table[sample.search], sample.classes[sample.search]).predict_proba(table)

    def _shares(self, codes: Tensor, where: Tensor) -> Tensor:
        """Of each colour `(N, colours)` in a part of each photo."""
        counts = torch.zeros(len(codes), len(self.palette)).scatter_add_(1, codes.flatten(1), where.flatten(1).float())
        return counts / counts.sum(1, keepdim=True).clamp_min(1)

    def _odds(self, codes: Tensor) -> Tensor:
        """The log odds `(N, 1, H, W)` that a pixel is background."""
        own = (
            self._shares(codes, self.rim.expand_as(codes)) * (self.behind / (self.behind + self.subject + 1e-9)).sqrt()
        )
        behind = _OWN_SHARE * own + (1 - _OWN_SHARE) * self.behind
        by_colour = (
            ((behind + 1e-4) / (self.subject + 1e-4)).log().clamp(-4, 4).gather(1, codes.flatten(1)).view_as(codes)
        )
        return blurred(by_colour[:, None], 1) + self.prior
