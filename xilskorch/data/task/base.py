"""What every task is."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np
from torch import Tensor

from ..labels import encode

TaskName = Literal["classification", "multi_label", "regression"]
Uniform = Callable[[tuple[int, ...]], Tensor]  # random numbers in [0, 1) of a shape


def at_class(values: Tensor, target: Tensor) -> Tensor:
    """From values `(N, K)`, each row's for its class."""
    return values.gather(1, target[:, None])[:, 0]


@dataclass(frozen=True, eq=False)
class Task(ABC):
    classes: np.ndarray | None = None  # the name of each output. None if those are their numbers, or are not known

    name: ClassVar[TaskName]
    in_words: ClassVar[str]  # what a model for it does
    main_score: ClassVar[str] = "accuracy"

    # Labels and targets

    @abstractmethod
    def encode(self, labels: Any, columns: np.ndarray | None = None) -> np.ndarray:
        """The targets. `columns` are the names of the labels' columns, if they have any."""

    def outputs_of(self, names: Any, given_as: str) -> np.ndarray:
        return np.asarray(names) if self.classes is None else encode(names, self.classes, given_as)

    def label_of(self, output: Any) -> Any:
        return output if self.classes is None else self.classes[output]

    @abstractmethod
    def strata(self, targets: np.ndarray) -> np.ndarray:
        """A number for each row, which rows with similar targets share."""

    @abstractmethod
    def written(self, labels: np.ndarray) -> list[str]:
        """Each row's label, for people."""

    # Logits and answers

    def n_logits(self, n_outputs: int) -> int:
        return n_outputs

    @abstractmethod
    def probabilities(self, logits: Tensor) -> Tensor: ...

    def answers(self, logits: Tensor) -> Tensor:
        return self.probabilities(logits)

    @abstractmethod
    def labels_for(self, answers: np.ndarray) -> np.ndarray:
        """What the answers predict, in the form of the labels."""

    def sayings(self, answers: np.ndarray) -> list[tuple[str, float | None]]:
        """Each row's prediction for people, with its probability if it has one."""
        return [(said, None) for said in self.written(self.labels_for(answers))]

    def targets_for(self, answers: np.ndarray) -> np.ndarray:
        """The same in the form of the targets, where the labels are not known."""
        return answers

    @abstractmethod
    def top_output(self, logits: Tensor) -> Tensor:
        """The output to explain in each row, unless another is asked for."""

    @abstractmethod
    def output_for_terms(self, target: Tensor, uniform: Uniform, is_rewarded: bool) -> Tensor:
        """The output whose explanation a term acts on, in each row."""

    def outputs_for_wr(self, n_rows: int, n_outputs: int) -> np.ndarray | None:
        """None stands for each row's top output."""
        return None

    @abstractmethod
    def log_probability(self, logits: Tensor, output: Tensor) -> Tensor:
        """log p of each row's output, which stays exact where p rounds to 1."""

    # Losses, with one value for each row

    @abstractmethod
    def usual_loss(self, logits: Tensor, target: Tensor) -> Tensor: ...

    def loss(self, logits: Tensor, target: Tensor) -> Tensor:
        """The loss that terms are built on."""
        return self.usual_loss(logits, target)

    @abstractmethod
    def distance(self, first: Tensor, second: Tensor) -> Tensor:
        """How far apart two rows of logits are. It grows like their difference, and is smooth at zero."""

    @abstractmethod
    def change(self, first: Tensor, second: Tensor) -> Tensor:
        """How much the prediction differs. Its mean is the reliance."""

    @abstractmethod
    def tally(self, target: Tensor, weights: Tensor, n_logits: int) -> Tensor:
        """What `guessing_loss` needs to know of these targets. The tallies of several batches add up."""

    @abstractmethod
    def guessing_loss(self, tally: Tensor) -> Tensor:
        """The mean `usual_loss` of the best constant answer."""

    @abstractmethod
    def arbitrary_targets(self, logits: Tensor) -> Tensor:
        """Targets that have nothing to do with the rows."""

    def with_criterion(self, criterion: Any) -> Self:
        """The task whose `loss` suits a fit with this criterion."""
        return self

    # Masks that hold for some outputs only

    def held_share(self, n_outputs: int) -> float:
        """The share of the outputs that the masks hold for."""
        return 1.0

    def only_for(self, names: Any) -> Self:
        if names is not None:
            raise ValueError(
                "ForLabels needs rows with several labels or numbers, but here each row has one class. Pass the masks "
                "themselves."
            )
        return self
