"""What every explainer is."""

from abc import ABC, abstractmethod

from torch import Tensor

from ..names import Named
from ..probe import Layout, Needs, Probe


class Explainer(Named, ABC):
    """A function of a probe. A subclass implements `__call__`.

    Attributes
    ----------
    name : str
        By default the class's name in snake case.
    trainable : bool
        Whether the result keeps its graph, so that a loss can be built on it.
    """

    trainable = True

    @property
    def needs(self) -> Needs:
        return Needs()

    @abstractmethod
    def __call__(self, probe: Probe, target: Tensor) -> Tensor:
        """The attribution for each row's class in `target`, in a shape that broadcasts to `probe.inputs`."""

    def to_map(self, attribution: Tensor, layout: Layout) -> Tensor:
        """The attribution as users see it."""
        return layout.to_map(attribution)
