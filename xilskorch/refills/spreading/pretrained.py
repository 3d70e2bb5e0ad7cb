"""A finder for everyday photos: a logistic regression on a pretrained vision model's features."""

import math
from functools import lru_cache

import torch
import torch.nn.functional as F
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

from ..._utils.extras import quiet_transformers
from ...data.framing import Framing
from ...data.image_processor import ImageProcessing, image_processing_of
from .examples import Examples

_SIDE, _PHOTOS_PER_PASS = 224, 8
_IMAGENET = ImageProcessing(Framing((_SIDE, _SIDE)), "rgb", [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
_PENALTY = 1000  # a weak one would learn the outlines of rough boxes


class PretrainedFinder:
    """`name` is a Hugging Face vision model, or its folder."""

    def __init__(self, name: str, sample: Tensor) -> None:
        if sample.shape[1] not in (1, 3) or sample.shape[2] == 1:
            raise ValueError(f"spread={name!r} takes grey or colour images. For other rows, use spread='auto'.")
        self.model, processing = load_vision_model(name)
        self.mean, self.deviation = (
            torch.tensor(values).view(-1, 1, 1) for values in (processing.mean, processing.std)
        )
        self.takes_blue_first = processing.colours == "bgr"
        self.low, self.high = sample.amin((0, 2, 3), keepdim=True), sample.amax((0, 2, 3), keepdim=True)

    def __call__(self, planes: Tensor) -> Tensor:
        return F.conv2d(self._features(planes), self.weights, self.bias).sigmoid()

    def learn(self, examples: Examples, unmarked: Tensor) -> None:
        features = self._features(examples.planes)
        shares = F.adaptive_avg_pool2d(examples.marks, (features.shape[2], features.shape[3])).flatten()
        cells = features.movedim(1, -1).flatten(0, 2)
        spread = cells.std(0) + 1e-6
        # Each cell counts as marked by its marked share, and as unmarked by the rest.
        votes = torch.cat([shares / examples.false_alarm_weight, 1 - shares])
        fit = LogisticRegression(alpha=_PENALTY, max_iter=1000)
        fit.fit((cells / spread).repeat(2, 1), torch.arange(2 * len(cells)) < len(cells), sample_weight=votes)
        self.weights = (torch.tensor(fit.coef_).float() / spread)[..., None, None]
        self.bias = torch.tensor(fit.intercept_).float()

    refine = learn

    @torch.no_grad()
    def _features(self, planes: Tensor) -> Tensor:
        """`(N, features, height, width)`. The user's scaling is undone by the range that each channel has."""
        photos = (planes - self.low) / (self.high - self.low).clamp_min(1e-12)
        photos = photos.flip(1) if self.takes_blue_first else photos
        side = min(getattr(self.model.config, "image_size", _SIDE), _SIDE)
        parts = []
        for part in photos.split(_PHOTOS_PER_PASS):
            part = F.interpolate(part, (side, side), mode="bilinear", antialias=True)
            with torch.autocast("cpu", torch.bfloat16, enabled=_has_fast_bfloat16()):
                parts.append(self.model(pixel_values=(part - self.mean) / self.deviation).last_hidden_state.float())
        features = torch.cat(parts)
        if features.ndim == 4:
            return features
        grid = math.isqrt(features.shape[1])  # class and register tokens come before the patches
        return features[:, -grid * grid :].mT.unflatten(2, (grid, grid))


def _has_fast_bfloat16() -> bool:
    return any(has_it for name, has_it in torch.cpu.get_capabilities().items() if name.endswith("bf16"))


@lru_cache(maxsize=1)
def load_vision_model(name: str) -> tuple[nn.Module, ImageProcessing]:
    try:
        with quiet_transformers() as transformers:
            model = transformers.AutoModel.from_pretrained(name, dtype=torch.float32).eval()
    except OSError as error:
        raise ValueError(
            f"spread must be 'auto', False or a Hugging Face vision model, but {name!r}: {error}"
        ) from None
    if model.main_input_name != "pixel_values":
        raise ValueError(f"spread={name!r} is not a vision model. Try 'facebook/dinov2-small'.")
    return model, image_processing_of(name) or _IMAGENET
