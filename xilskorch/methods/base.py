"""What every method is."""

from abc import ABC, abstractmethod

from torch import Tensor

from ..names import Named
from ..probe import Needs, Probe


class Method(Named, ABC):
    """A function of a probe and masks. A subclass implements `__call__`.

    The term is the mean of its values over the rows that have feedback.

    Attributes
    ----------
    name : str
        By default the class's name in snake case.
    feedback : {"masks", "reward_masks"}
        The kind of mask that it takes.
    default_lam : float
        The λ of a bare method.
    """

    feedback = "masks"
    default_lam = 1.0

    @property
    def needs(self) -> Needs:
        return Needs()

    @abstractmethod
    def __call__(self, probe: Probe, masks: Tensor) -> Tensor:
        """One value per row. `masks` holds weights in [0, 1] and broadcasts against `probe.inputs`."""
