"""What every method is."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from torch import Tensor

from .._utils.names import Named
from ..probe import Needs, Probe


def sum_of_squares(values: Tensor) -> Tensor:
    return values.square().flatten(1).sum(1)


@dataclass(frozen=True)
class Coverage:
    """How far the masks reach."""

    borrowing: float = 0.0  # the share of the rows that borrow their mask
    whole_columns: bool = False  # whether all masks mark the same columns of a table
    whole_words: bool = False  # whether the marked words are marked wherever they occur, and must not matter at all
    one_class: bool = True  # whether each row has one class, and not numbers or several labels
    replaces_rows: bool = False  # whether counterexamples may take the place of a batch's rows


class Method(Named, ABC):
    """A function of a probe and masks. A subclass implements `__call__`.

    The term is the mean of its values over the rows that have feedback.

    Attributes
    ----------
    name : str
        By default the class's name in snake case.
    feedback : {"masks", "reward_masks", None}
        The kind of mask that it takes. With None it sees any rows, and masks of ones.
    default_lam : float or None
        What λ = "auto" means. A constant suits terms on the logits. With None, λ is calibrated in training.

    Examples
    --------
    >>> class SmallGradient(Method):
    ...     def __call__(self, probe, masks):
    ...         return (masks * probe.gradient(probe.loss)).square().flatten(1).sum(1)
    >>> SmallGradient().name
    'small_gradient'
    """

    feedback: str | None = "masks"
    default_lam: float | None = None

    @property
    def needs(self) -> Needs:
        return Needs()

    def auto_lam(self, coverage: Coverage) -> float | None:
        """`default_lam`, as it suits such masks."""
        return self.default_lam

    @abstractmethod
    def __call__(self, probe: Probe, masks: Tensor) -> Tensor:
        """One value per row. `masks` holds weights in [0, 1] and broadcasts against `probe.inputs`."""
