"""A small network that learns what the marked thing looks like, and cannot see where it is."""

from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..._utils.pausing import pause
from ..grids import BACKGROUND_SHARE
from .examples import Examples
from .lessons import make_lessons

_WIDTH, _WINDOWS_PER_STEP, _RATE = 16, 16, 0.01
_FIRST_STEPS, _FURTHER_STEPS, _LAST_STEPS = 100, 150, 150


class Finder(Protocol):
    """Gives each position of some planes the chance that it belongs to the marked thing, on a grid of any size."""

    def __call__(self, planes: Tensor) -> Tensor: ...

    def learn(self, examples: Examples, unmarked: Tensor) -> None:
        """Learn from the start. `unmarked` holds the planes of rows that nobody has looked at."""

    def refine(self, examples: Examples, unmarked: Tensor) -> None:
        """Go on with further examples."""


class ConvFinder:
    """The finder that needs no download."""

    def __init__(self, sample: Tensor) -> None:
        """`sample` holds the planes of some rows, marked or not."""
        self.deviation, self.mean = torch.std_mean(sample, (0, 2, 3), keepdim=True)
        self.deviation += 1e-12
        self.network = _network(sample.shape[1], is_series=sample.shape[2] == 1)

    @torch.no_grad()
    def __call__(self, planes: Tensor) -> Tensor:
        return self._logits(planes).sigmoid()

    def learn(self, examples: Examples, unmarked: Tensor) -> None:
        """A few marked rows do not show all that the thing must be told apart from, so the other rows help."""
        self._train(examples, None, _FIRST_STEPS)
        self._train(*self._with_guesses(examples, unmarked), _FURTHER_STEPS)

    def refine(self, examples: Examples, unmarked: Tensor) -> None:
        self._train(*self._with_guesses(examples, unmarked), _LAST_STEPS)

    def _with_guesses(self, examples: Examples, unmarked: Tensor) -> tuple[Examples, Examples | None]:
        marked = examples.take(examples.is_marked)
        if not len(unmarked):
            return examples, None
        if (self(marked.planes) > 0.5).float().mean() <= BACKGROUND_SHARE:
            return examples, Examples(unmarked, self._likeliest_patches(unmarked, examples.share))
        # Backgrounds lie in much the same place. Every row has one, so a row that was left unmarked was skipped.
        return marked, Examples(unmarked, marked.usual_place().expand(len(unmarked), -1, -1, -1))

    @torch.no_grad()
    def _likeliest_patches(self, planes: Tensor, share: float) -> Tensor:
        """If a row has the thing, that is its likeliest patch. So the rest is not the thing, and the patch unknown."""
        logits = self._logits(planes)
        rank = max(1, round(logits[0].numel() * (1 - 1.5 * share)))
        is_likeliest = logits > logits.flatten(1).kthvalue(rank).values.view(-1, 1, 1, 1)
        return torch.where(is_likeliest, torch.nan, 0.0)

    @torch.enable_grad()
    def _train(self, examples: Examples, guessed: Examples | None, n_steps: int) -> None:
        examples = examples._replace(planes=self._scaled(examples.planes))
        if guessed is not None:
            guessed = guessed._replace(planes=self._scaled(guessed.planes))
        lessons = make_lessons(examples, guessed, n_steps * _WINDOWS_PER_STEP)
        weight = torch.tensor(1 / examples.false_alarm_weight)
        optimizer = torch.optim.Adam(self.network.train().parameters(), betas=(0.9, 0.99), fused=True)
        for step, (windows, labels) in enumerate(
            zip(*(part.split(_WINDOWS_PER_STEP) for part in lessons), strict=True)
        ):
            optimizer.param_groups[0]["lr"] = _RATE * min((step + 1) / 10, 1 - step / n_steps)
            optimizer.zero_grad()
            is_known = ~labels.isnan()
            F.binary_cross_entropy_with_logits(
                self.network(windows), labels.nan_to_num(), is_known.float(), pos_weight=weight
            ).backward()
            optimizer.step()
            pause()
        self.network.eval()

    def _logits(self, planes: Tensor) -> Tensor:
        return self.network(self._scaled(planes).contiguous(memory_format=torch.channels_last))

    def _scaled(self, planes: Tensor) -> Tensor:
        return (planes - self.mean) / self.deviation


def _network(n_channels: int, is_series: bool) -> nn.Sequential:
    """It sees 11×11 pixels or 21 steps at a time. With more, it would learn the outlines of rough marks by heart."""
    kernel, layers = (1, 5) if is_series else (3, 3), list[nn.Module]()
    for dilation in (1, 1, 1, 2):
        convolution = nn.Conv2d(_WIDTH if layers else n_channels, _WIDTH, kernel, padding="same", dilation=dilation)
        if not layers:  # most filters start as detectors of edges, which faint things need
            edges = convolution.weight.data[: 3 * _WIDTH // 4]
            edges -= edges.mean((2, 3), keepdim=True)
        layers += [convolution, nn.BatchNorm2d(_WIDTH), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, nn.Conv2d(_WIDTH, 1, 1))
