"""Methods that run a row again with its masked part refilled."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from ..data.batch import Batch
from ..data.task import Task
from ..data.weights import weighted_mean
from ..probe import Probe
from ..refills.refiller import Refill, check_refill
from .base import Coverage, Method


class Pairs(NamedTuple):
    """The logits of refilled rows, and those of the last of these rows as they were."""

    task: Task
    rows: Batch
    logits: Tensor
    refilled: Tensor

    @property
    def counterparts(self) -> Tensor:
        """Those of `refilled` that belong to `logits`."""
        return self.refilled[-len(self.logits) :]

    def mean(self, values: Tensor) -> Tensor:
        """Of one value per refilled row, or per pair."""
        weights = self.rows.sample_weight
        return weighted_mean(values, None if weights is None else weights[-len(values) :])


@dataclass(frozen=True)
class OnRefills(Method):
    """A function of the logits of rows and of their refills."""

    refill: Refill = "swap"

    def __post_init__(self) -> None:
        check_refill(self.refill)

    def __call__(self, probe: Probe, masks: Tensor) -> Tensor:
        return self.of(Pairs(probe.network.task, probe.batch, probe.logits, probe.refilled(self.refill)))

    @property
    def needs_logits_alone(self) -> bool:
        """A subclass with a `__call__` of its own may ask a probe for more."""
        return type(self).__call__ is OnRefills.__call__

    @abstractmethod
    def of(self, pairs: Pairs) -> Tensor:
        """One value per refilled row, or per pair."""


class CE(OnRefills):
    """Counterexamples: the label still holds when the masked part is refilled.

    −log p_y on a copy that is drawn afresh in each step (Teso and Kersting 2019).

    Parameters
    ----------
    refill : {"swap", "neutral", "noise"} or callable, default="swap"
        "swap" takes another row's contents, "neutral" a median, and "noise" the paper's uniform noise. A callable `(x,
        masks) -> x` gets tensors of the batch's shape.

    Examples
    --------
    >>> from xilskorch import XILClassifier, datasets, models
    >>> train = datasets.load_decoy_digits()[0][:64]
    >>> net = XILClassifier(models.ConvNet, xil=[CE(refill="noise")], max_epochs=1, verbose=0)
    >>> net = net.fit(train.X, train.y, masks=train.masks)
    """

    default_lam = 1.0

    def auto_lam(self, coverage: Coverage) -> float:
        if coverage.whole_words:  # every refill is a true counterexample, and must outweigh the row that it came from
            return 4 * self.default_lam
        on_own_marks = 3 if coverage.replaces_rows else 1  # more of them then cost nothing
        # A row that borrows a mask may keep a shortcut of its own, which makes it a poor counterexample.
        return self.default_lam * ((1 - coverage.borrowing) * on_own_marks + coverage.borrowing / 4)

    def of(self, pairs: Pairs) -> Tensor:
        return pairs.rows.weighted(pairs.task.loss(pairs.refilled, pairs.rows.known_target))


class Consistency(OnRefills):
    """The logits stay the same when the masked part is refilled.

    √(‖d‖² + 1) − 1, where d is the change in the logits, centred over classes. It grows like ‖d‖, so a
    confident cheat gives no huge gradient, and it is smooth at zero.

    Parameters
    ----------
    refill : str or callable, default="swap"
        As in `CE`.

    Examples
    --------
    >>> from xilskorch import XILClassifier, datasets, models
    >>> train = datasets.load_decoy_digits()[0][:64]
    >>> net = XILClassifier(models.ConvNet, xil=[(Consistency(), 2)], max_epochs=1, verbose=0)
    >>> net = net.fit(train.X, train.y, masks=train.masks)
    """

    default_lam = 0.5

    def auto_lam(self, coverage: Coverage) -> float:
        if coverage.whole_columns:  # a model can ignore them exactly, so a large λ costs nothing
            return 10 * self.default_lam
        # The other tasks' distance is steep near zero, so a large λ would shrink the outputs to quiet dropout's noise.
        if coverage.whole_words and coverage.one_class:
            return 6 * self.default_lam
        return self.default_lam * (1 + coverage.borrowing)

    def of(self, pairs: Pairs) -> Tensor:
        return pairs.task.distance(pairs.logits, pairs.counterparts)
