"""Any trainable explainer as a method, with any way of comparing its map with the mask."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import torch.nn.functional as F
from torch import Tensor

from .._utils.names import look_up
from ..explainers import EXPLAINERS, TMME, Explainer, as_explainer
from ..probe import Needs, Probe, normalise, row_mean
from .base import Method, sum_of_squares

_TINY = 1e-20  # keeps a blank map finite without setting a scale for the others


def energy(maps: Tensor, marks: Tensor) -> Tensor:
    """The share of each map's positive part that lies on its mask."""
    positive = _scaled(maps.relu())
    return (positive * marks.flatten(1)).sum(1) / positive.sum(1).clamp_min(1)


def cosine(maps: Tensor, marks: Tensor) -> Tensor:
    return F.cosine_similarity(_scaled(maps.abs()), marks.flatten(1))


def _scaled(maps: Tensor) -> Tensor:
    """Flat rows with a largest value of 1. The comparisons are free of scale, so this is for precision only."""
    return maps.flatten(1) / maps.detach().flatten(1).amax(1, keepdim=True).clamp_min(_TINY)


OVERLAPS = {"energy": energy, "cosine": cosine}


class _Comparison(Method):
    prefix = ""
    listed = False

    def __init__(self, explainer: Any, compare: str = "squared") -> None:
        self.explainer: Explainer = as_explainer(explainer)
        self.compare = look_up("comparison", compare, {name: name for name in ("squared", *OVERLAPS)})
        self.name = self.prefix + self.explainer.name
        if not self.explainer.trainable:
            raise ValueError(
                f"{self.explainer.name} cannot be trained through, so it serves for scoring only. "
                f"These can: {', '.join(name for name, cls in EXPLAINERS.items() if cls.trainable)}."
            )
        if not self.explainer.has_map:
            if self.prefix or self.compare != "squared":
                raise ValueError(
                    f"{self.explainer.name} has no map to compare with a mask. Use it as a term by itself."
                )
            self.feedback = None

    @property
    def needs(self) -> Needs:
        return self.explainer.needs

    @property
    def options(self) -> dict[str, Any]:
        """Its own and its explainer's."""
        return self.explainer.options | super().options

    def with_options(self, **changes: Any) -> Self:
        explainer = as_explainer(changes.pop("explainer", self.explainer))
        compare = changes.pop("compare", self.compare)
        return type(self)(explainer.with_options(**changes), compare)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.explainer!r}, compare={self.compare!r})"

    @abstractmethod
    def __call__(self, probe: Probe, masks: Tensor) -> Tensor: ...

    def map_and_marks(self, probe: Probe, masks: Tensor) -> tuple[Tensor, Tensor]:
        """The label's map as `explain` gives it, and the mask in the same shape."""
        target = probe.rewarded_target if self.feedback == "reward_masks" else probe.target
        maps = self.explainer.to_map(self.explainer.attribute(probe, target), probe.layout)
        return maps, probe.layout.marks(getattr(probe.batch, self.feedback or "")).expand_as(maps)


class Penalty(_Comparison):
    """An explainer's map A for the label must stay off the mask M.

    Parameters
    ----------
    explainer : str or Explainer
        One that can be trained through.
    compare : {"squared", "energy", "cosine"}, default="squared"
        "squared" is Σ (M ⊙ A)², before any sum over channels. "energy" is the share of A⁺ on M, and "cosine" the cosine
        between abs(A) and M. The last two are free of scale. An explainer without a map, `cav`, takes no masks: its
        value is squared.

    Examples
    --------
    >>> from xilskorch import XILClassifier, datasets, models
    >>> train = datasets.load_decoy_digits()[0][:64]
    >>> net = XILClassifier(models.ConvNet, xil=[Penalty("saliency", "energy")], max_epochs=1, verbose=0)
    >>> net = net.fit(train.X, train.y, masks=train.masks)
    """

    def __call__(self, probe: Probe, masks: Tensor) -> Tensor:
        if not self.explainer.has_map:
            return self.explainer.attribute(probe, probe.target).square()
        if self.compare == "squared":
            return sum_of_squares(masks * self.explainer.attribute(probe, probe.target))
        return OVERLAPS[self.compare](*self.map_and_marks(probe, masks))


class Reward(_Comparison):
    """An explainer's map A for the label must lie on the reward mask R.

    Parameters
    ----------
    explainer : str or Explainer
        One that can be trained through.
    compare : {"squared", "energy", "cosine"}, default="squared"
        "squared" is the mean of (norm(A) − R)². "energy" is 1 minus the share of A⁺ on R, and "cosine" 1 minus the
        cosine between abs(A) and R.

    Examples
    --------
    >>> from xilskorch import XILClassifier, datasets, models
    >>> train = datasets.load_decoy_digits()[0][:64]
    >>> net = XILClassifier(models.ConvNet, xil=[Reward("saliency", "energy")], max_epochs=1, verbose=0)
    >>> net = net.fit(train.X, train.y, reward_masks=train.reward_masks)
    """

    prefix = "reward_"
    feedback = "reward_masks"

    def __call__(self, probe: Probe, masks: Tensor) -> Tensor:
        maps, marks = self.map_and_marks(probe, masks)
        if self.compare == "squared":
            return row_mean((normalise(maps, probe.present_in_map) - marks).square(), probe.present_in_map)
        return 1 - OVERLAPS[self.compare](maps, marks)


@dataclass(frozen=True)
class _NamedPenalty(Method):
    explainer: Any = "saliency"
    compare: ClassVar[str]

    def __post_init__(self) -> None:
        self.penalty()

    def penalty(self) -> Penalty:
        return Penalty(self.explainer, compare=self.compare)

    @property
    def needs(self) -> Needs:
        return self.penalty().needs

    def __call__(self, probe: Probe, masks: Tensor) -> Tensor:
        return self.penalty()(probe, masks)


class Energy(_NamedPenalty):
    """The share of an explanation's positive part that lies on the mask.

    `Penalty(explainer, "energy")` (Rao et al. 2023).

    Parameters
    ----------
    explainer : str or Explainer, default="saliency"
        One that can be trained through.

    Examples
    --------
    >>> from xilskorch import XILClassifier, datasets, models
    >>> train = datasets.load_decoy_digits()[0][:64]
    >>> net = XILClassifier(models.ConvNet, xil=[Energy("grad_cam")], max_epochs=1, verbose=0)
    >>> net = net.fit(train.X, train.y, masks=train.masks)
    """

    compare = "energy"


class Cosine(_NamedPenalty):
    """The cosine between the size of an explanation and the mask.

    `Penalty(explainer, "cosine")` (Pahde et al. 2023).

    Parameters
    ----------
    explainer : str or Explainer, default="saliency"
        One that can be trained through.

    Examples
    --------
    >>> from xilskorch import XILClassifier, datasets, models
    >>> train = datasets.load_decoy_digits()[0][:64]
    >>> net = XILClassifier(models.ConvNet, xil=[Cosine("grad_cam")], max_epochs=1, verbose=0)
    >>> net = net.fit(train.X, train.y, masks=train.masks)
    """

    compare = "cosine"


@dataclass(frozen=True)
class RobustViT(Method):
    """Relevance must leave the background, and fill the reward mask.

    2 · mean((A ⊙ (1 − R))²) + 0.3 · mean((A ⊙ R − R)²), with A the normalised map of `tmme` (Chefer et al. 2022).

    Parameters
    ----------
    background, foreground : float, default=2.0 and 0.3
        The weights of the two parts.

    Examples
    --------
    >>> from xilskorch import XILClassifier, datasets, models
    >>> train = datasets.load_decoy_digits()[0][:64]
    >>> net = XILClassifier(models.ViT, xil=[RobustViT()], max_epochs=1, verbose=0)
    >>> net = net.fit(train.X, train.y, reward_masks=train.reward_masks)
    """

    background: float = 2.0
    foreground: float = 0.3

    name = "robust_vit"
    feedback = "reward_masks"
    needs = TMME.needs

    def __call__(self, probe: Probe, masks: Tensor) -> Tensor:
        TMME().check(probe, self.name)
        maps, marks = Reward(TMME(hold_gradients=True)).map_and_marks(probe, masks)
        maps = normalise(maps, probe.present_in_map)
        errors = self.background * (maps * (1 - marks)).square() + self.foreground * ((maps - 1) * marks).square()
        return row_mean(errors, probe.present_in_map)
