"""A small thing that tells the class wherever it lies, found by a network that sees one window at a time."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor, nn

from ..._utils.pausing import pause
from ..sample import Sample
from .canvas import Outline, grown
from .palette import Palette

_IMAGE_WINDOW, _SERIES_WINDOW, _WIDTH = (5, 5), (1, 9), 48
_FIRST_STEPS, _WINDOWS_PER_STEP, _RATE = 200, 1024, 0.01
_ROUNDS, _STEPS_PER_ROUND, _POSITIONS_PER_ROUND = 5, 40, 2**19
_BAG, _BAGS_PER_STEP = 8, 64  # a row's likeliest windows
_AS_GOOD = 0.75  # a class has the thing if it is told nearly as well as the one that is told best
_SURE, _MOST_SURE = 0.85, 0.3  # a guess that is sure in more of a row than that goes by the subject
_OWN_COLOUR = 0.9
_NEAR_THE_PEAK, _LEAST_WEIGHT = 0.8, 0.2
_WITHIN_A_ROW = np.pad(np.ones((1, 1, 3, 3), bool), [(1, 1), (1, 1), (0, 0), (0, 0)])


class Peephole:
    """It has two sets of outputs. One guesses the class from any window, and so shows how far the thing reaches. The
    other says whether a window holds the thing of each class, and is trained on each row's likeliest windows."""

    def __init__(self, planes: Tensor, sample: Sample) -> None:
        self.n_classes, self.classes = sample.n_classes, torch.from_numpy(sample.classes)
        self.window = _SERIES_WINDOW if planes.shape[2] == 1 else _IMAGE_WINDOW
        self.first = nn.Linear(planes.shape[1] * self.window[0] * self.window[1], _WIDTH)
        self.rest = nn.Sequential(
            nn.ReLU(), nn.Linear(_WIDTH, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, 2 * self.n_classes)
        )
        self._train(planes, sample)
        seen = sample.search[: max(4 * _POSITIONS_PER_ROUND // planes[0, 0].numel(), 200)]
        self.thresholds, gains = _best_thresholds(self.peaks(planes[seen]), sample.classes[seen])
        self.has_thing = gains >= _AS_GOOD * gains.max()

    def peaks(self, planes: Tensor) -> Tensor:
        """For each row and class, the logit of its likeliest window."""
        return torch.cat([self._maps(part)[1].amax((2, 3)) for part in _parts(planes)])

    def margins(self, planes: Tensor) -> Tensor:
        """`(N, K)`, above zero where a row has a class's thing. A class that has none is the guess for other rows."""
        return torch.where(self.has_thing, self.peaks(planes) - self.thresholds, 0)

    def outline(self, planes: Tensor) -> Tensor:
        return torch.cat([*map(self._outline, _parts(planes))])

    def _outline(self, planes: Tensor) -> Tensor:
        guesses, presence = self._maps(planes)
        margins = (presence - self.thresholds[:, None, None]).masked_fill(~self.has_thing[:, None, None], -torch.inf)
        peaks, which = margins.amax((2, 3)).max(1)
        rows = torch.arange(len(planes))
        own = margins[rows, which][:, None]
        is_peak = own >= (_NEAR_THE_PEAK * peaks).clamp_min(0)[:, None, None, None]
        is_sure = (guesses.softmax(1)[rows, which] > _SURE)[:, None]
        is_sure &= is_sure.float().mean((2, 3), keepdim=True) < _MOST_SURE
        stands_out = own > own.flatten(1).median(1).values.clamp_max(0)[:, None, None, None] / 2
        core, near = grown(is_peak, max(self.window) // 2), grown(is_peak, max(planes.shape[2:]) // 4)
        reachable = core | ((is_sure | stands_out) & near)
        reached = ndimage.binary_propagation(core.numpy(), _WITHIN_A_ROW, reachable.numpy())
        flags = torch.from_numpy(reached)
        return grown(flags & self._counts(planes, which, own > 0) if planes.shape[2] == 1 else flags, 1)

    @torch.enable_grad()
    def _counts(self, series: Tensor, which: Tensor, responds: Tensor) -> Tensor:
        """From the first to the last step that the responding windows go by. A spike is much shorter than a window."""
        series = series.detach().requires_grad_()
        presence = self._logits(series)[1][torch.arange(len(series)), which][:, None]
        (slopes,) = torch.autograd.grad(presence[responds].sum(), series)
        weights = (slopes * series.detach()).abs().sum(1, keepdim=True)
        is_weighty = weights > _LEAST_WEIGHT * weights.amax(3, keepdim=True)
        return (is_weighty.cumsum(3) > 0) & (is_weighty.flip(3).cumsum(3).flip(3) > 0)

    @torch.no_grad()
    def _maps(self, planes: Tensor) -> tuple[Tensor, Tensor]:
        pause()
        return self._logits(planes)

    def _logits(self, planes: Tensor) -> tuple[Tensor, Tensor]:
        kernels = self.first.weight.view(_WIDTH, *self.window, -1).permute(0, 3, 1, 2)
        hidden = F.conv2d(self._padded(planes).contiguous(memory_format=torch.channels_last), kernels, self.first.bias)
        guesses, presence = self.rest(hidden.movedim(1, -1)).movedim(-1, 1).split(self.n_classes, 1)
        return guesses, presence

    def _padded(self, planes: Tensor) -> Tensor:
        down, across = (side // 2 for side in self.window)
        return F.pad(planes, (across, across, down, down), "replicate")

    @torch.enable_grad()
    def _train(self, planes: Tensor, sample: Sample) -> None:
        windows = _Windows(self._padded(planes[sample.search]), self.window)
        classes, odds = self.classes[sample.search], torch.from_numpy(sample.weights[sample.search])
        parameters = [*self.first.parameters(), *self.rest.parameters()]
        optimizer = torch.optim.Adam(parameters, _RATE, (0.9, 0.99), fused=True)

        def outputs(rows: Tensor, places: Tensor) -> tuple[Tensor, ...]:
            return self.rest(self.first(windows(rows, places))).split(self.n_classes, -1)

        def guessing_loss(rows: Tensor, places: Tensor) -> Tensor:
            return F.cross_entropy(outputs(rows, places)[0], classes[rows])

        def presence_loss(rows: Tensor, bags: Tensor) -> Tensor:
            logits, truth = outputs(rows[:, None], bags)[1].logsumexp(1), F.one_hot(classes[rows], self.n_classes)
            weight = torch.tensor(self.n_classes - 1.0)
            return F.binary_cross_entropy_with_logits(logits, truth.float(), pos_weight=weight)

        def rarity_loss(rows: Tensor) -> Tensor:
            """Half of a row's windows at least must lack its thing. That rules out a texture."""
            logits = outputs(rows[:, None], torch.randint(windows.n_places, (len(rows), _BAG)))[1]
            return F.softplus(logits[torch.arange(len(rows)), :, classes[rows]].median(1).values).mean()

        def anywhere(count: int) -> tuple[Tensor, Tensor]:
            return torch.multinomial(odds, count, replacement=True), torch.randint(windows.n_places, (count,))

        def around(rows: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
            """Four windows near each of these, and some from anywhere."""
            other_rows, other_places = anywhere(_WINDOWS_PER_STEP // 4)
            near = windows.shifted(places.repeat_interleave(4))
            return torch.cat([rows.repeat_interleave(4), other_rows]), torch.cat([near, other_places])

        def step(loss: Tensor) -> None:
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

        for _ in range(_FIRST_STEPS):
            step(guessing_loss(*anywhere(_WINDOWS_PER_STEP)))
        mined: list[tuple[Tensor, Tensor]] = []
        for number in range(_ROUNDS):
            rows = torch.multinomial(odds, min(len(odds), max(_POSITIONS_PER_ROUND // windows.n_places, 96), 512))
            mined.append((rows, self._likeliest(planes[sample.search[rows]], classes[rows])))
            bag_rows, bags = map(torch.cat, zip(*mined, strict=True))
            if number == 0:  # given whole bags at once, one class settles for being the one without the others' things
                bags = bags[:, : _BAG // 4]
            optimizer.param_groups[0]["lr"] = _RATE * (1 - number / _ROUNDS)
            for _ in range(_STEPS_PER_ROUND):
                chosen = torch.randint(len(bags), (_BAGS_PER_STEP,))
                own, places = bag_rows[chosen], bags[chosen]
                step(presence_loss(own, places) + rarity_loss(own[::2]) + guessing_loss(*around(own, places[:, 0])))

    def _likeliest(self, planes: Tensor, classes: Tensor) -> Tensor:
        """The places `(N, bag)` that suggest each row's own class most and another class most, by either output."""
        bags = []
        for part, own in zip(_parts(planes), classes.split(_rows_per_part(planes)), strict=True):
            guesses, presence = self._maps(part)
            is_own, sides = F.one_hot(own, self.n_classes).bool()[..., None], []
            for scores in (guesses.log_softmax(1).flatten(2), presence.flatten(2)):
                sides += [scores[torch.arange(len(own)), own], scores.masked_fill(is_own, -torch.inf).amax(1)]
            bags.append(torch.cat([side.topk(min(_BAG // 4, side.shape[1])).indices for side in sides], 1))
        return torch.cat(bags)


def with_its_colours(outline: Outline, flags: Tensor, palette: Palette, planes: Tensor, n_classes: int) -> Outline:
    """A colour that many rows have, and nowhere but in the thing, is marked wherever it is.

    `flags` outline the thing in `planes`. They may hold only that part of it which the network goes by.
    """
    codes = palette(planes)
    everywhere = torch.bincount(codes.flatten(), minlength=len(palette))
    nearby = torch.bincount(codes[grown(flags, 2)[:, 0]], minlength=len(palette))
    is_its_own = (nearby >= _OWN_COLOUR * everywhere) & (everywhere >= len(planes) / n_classes)
    if not is_its_own.any():
        return outline
    return lambda others: outline(others) | grown(is_its_own[palette(others)][:, None], 1)


class _Windows:
    """The window around any place of any row, as a vector."""

    def __init__(self, padded: Tensor, window: tuple[int, int]) -> None:
        self.pixels, self.window = padded.movedim(1, -1).flatten(0, 2), window
        self.padded_size = padded.shape[2:]
        self.height, self.width = (side - own + 1 for side, own in zip(self.padded_size, window, strict=True))
        self.n_places = self.height * self.width
        self.offsets = (torch.arange(window[0])[:, None] * self.padded_size[1] + torch.arange(window[1])).flatten()

    def __call__(self, rows: Tensor, places: Tensor) -> Tensor:
        corners = rows * self.padded_size.numel() + places // self.width * self.padded_size[1] + places % self.width
        return F.embedding(corners[..., None] + self.offsets, self.pixels).flatten(-2)

    def shifted(self, places: Tensor) -> Tensor:
        """Places up to a window away."""
        down, across = (torch.randint(-side, side + 1, places.shape) for side in self.window)
        line = (places // self.width + down).clamp(0, self.height - 1)
        return line * self.width + (places % self.width + across).clamp(0, self.width - 1)


def _rows_per_part(planes: Tensor) -> int:
    return max(2**14 // planes[0, 0].numel(), 1)


def _parts(planes: Tensor) -> tuple[Tensor, ...]:
    return planes.split(_rows_per_part(planes))


def _best_thresholds(peaks: Tensor, classes: np.ndarray) -> tuple[Tensor, Tensor]:
    """For each class, the peak that best parts its rows from the others, and the hits less the false alarms there."""
    values, order = peaks.sort(0, descending=True)
    is_own = F.one_hot(torch.from_numpy(classes), peaks.shape[1]).gather(0, order).float()
    gains, places = (is_own.cumsum(0) / is_own.sum(0) - (1 - is_own).cumsum(0) / (1 - is_own).sum(0))[:-1].max(0)
    return (values.gather(0, places[None]) + values.gather(0, places[None] + 1))[0] / 2, gains
