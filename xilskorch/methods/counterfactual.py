"""Methods that run a row again with its masked part refilled."""

from dataclasses import dataclass

from torch import Tensor

from ..probe import Probe
from ..refills.refiller import Refill, check_refill
from .base import Coverage, Method


@dataclass(frozen=True)
class _OnRefills(Method):
    refill: Refill = "swap"

    def __post_init__(self) -> None:
        check_refill(self.refill)


class CE(_OnRefills):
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
        # A row that borrows a mask may keep a shortcut of its own, which makes it a poor counterexample.
        return self.default_lam * (1 - 0.75 * coverage.borrowing)

    def __call__(self, probe: Probe, masks: Tensor) -> Tensor:
        return probe.weighted_loss(probe.refilled(self.refill))


class Consistency(_OnRefills):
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
        return self.default_lam * (2 if coverage.whole_words else 1 + coverage.borrowing)

    def __call__(self, probe: Probe, masks: Tensor) -> Tensor:
        squared = probe.network.task.squared_distance(probe.logits, probe.refilled(self.refill))
        return (squared + 1).sqrt() - 1
