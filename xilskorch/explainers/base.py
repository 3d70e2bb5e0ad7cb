"""What every explainer is."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from torch import Tensor

from .._utils.names import Named
from ..probe import Layout, Needs, Probe
from .requirements import Requirement


class Explainer(Named, ABC):
    """A function of a probe. A subclass implements `__call__`.

    Attributes
    ----------
    name : str
        By default the class's name in snake case.
    trainable : bool
        Whether the result keeps its graph, so that a loss can be built on it.
    has_map : bool
        If not, the result is one number per row.
    requires : tuple of Requirement
        What a model must have for this explainer to suit it.
    family, cost, paper : str
        For the catalogue. `cost` counts the passes per row.
    from_survey : bool
        Whether the formula rests on the survey's description alone.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import explain, models
    >>> class SquaredGradient(Explainer):
    ...     def __call__(self, probe, target):
    ...         return probe.gradient(probe.logit(target)).square()
    >>> explain(models.MLP(), torch.rand(2, 5), SquaredGradient()).shape
    (2, 5)
    """

    trainable = True
    has_map = True
    requires: ClassVar[tuple[Requirement, ...]] = ()
    family, cost, paper = "gradient", "1 forward, 1 backward", ""
    from_survey = False

    @property
    def needs(self) -> Needs:
        return Needs()

    @property
    def many_passes(self) -> bool:
        """Whether each row is run many times."""
        return self.family in ("path", "perturbation", "surrogate")

    @abstractmethod
    def __call__(self, probe: Probe, target: Tensor) -> Tensor:
        """The attribution for each row's class in `target`, in a shape that broadcasts to `probe.inputs`."""

    def to_map(self, attribution: Tensor, layout: Layout) -> Tensor:
        """The attribution as users see it."""
        return layout.to_map(attribution)

    def attribute(self, probe: Probe, target: Tensor) -> Tensor:
        """The attribution for a model that suits this explainer, with none on padding."""
        self.check(probe)
        attribution = self(probe, target)
        return attribution * probe.present if self.has_map and probe.present is not None else attribution

    def unmet(self, probe: Probe) -> Sequence[Requirement]:
        return [requirement for requirement in self.requires if not requirement.holds(probe)]

    def check(self, probe: Probe, name: str | None = None) -> None:
        """Refuse a model that does not suit this explainer, or the method `name` that is built on it."""
        unmet = self.unmet(probe)
        if not unmet:
            return
        everything = Needs(attention=True, operations=True)
        trial = Probe(probe.network, probe.batch.take(probe.predicted[:2] * 0), everything, conditions=probe.conditions)
        suited = [
            other
            for other, cls in Explainer.catalogue().items()
            if (cls.trainable or not probe.in_training) and cls.has_map and not cls().unmet(trial)
        ]
        raise ValueError(
            f"{name or self.name} needs {unmet[0].text}. That rules out {type(probe.network.eager).__name__}"
            f"{unmet[0].detail(probe)}. These explainers suit it: {', '.join(sorted(suited))}."
        )
