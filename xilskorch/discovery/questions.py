"""A scan looks for what tells classes apart. So each label or number is put to it as classes of its own."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..data.rows import Rows, labelled
from ..data.task import Classification, MultiLabel, Task, ranges_of
from ..evaluation.context import EvaluationContext
from ..evaluation.proof.trials import as_two_classes


class Question(NamedTuple):
    classes: np.ndarray  # of each row
    chances: Callable[[np.ndarray], np.ndarray]  # from a model's answers to those of the classes
    label: Any = None  # the column of y, if it has several

    def columns_of(self, classes: np.ndarray, context: EvaluationContext) -> np.ndarray:
        """Where `chances` has these classes."""
        return context.task.encode(classes) if isinstance(context.task, Classification) else classes


def questions_of(rows: Rows, task: Task) -> list[Question]:
    if isinstance(task, Classification):
        return [Question(labelled(rows), lambda answers: answers)]
    targets, questions = rows.encoded(type(task)(task.classes)), []
    for output, values in enumerate(targets.T):
        label = None if targets.shape[1] == 1 else np.asarray(task.label_of(output)).item()
        if isinstance(task, MultiLabel):
            questions.append(Question(values.astype(int), partial(_of_label, output), label))
        else:
            ranges = ranges_of(values)
            middles = [np.median(values[ranges == number]) for number in range(ranges.max() + 1)]
            questions.append(Question(ranges, partial(_of_ranges, output, middles), label))
    return questions


def _of_label(output: int, answers: np.ndarray) -> np.ndarray:
    return as_two_classes(answers[:, output])


def _of_ranges(output: int, middles: list[Any], answers: np.ndarray) -> np.ndarray:
    """A prediction is shared between the two ranges whose middles it lies between."""
    predictions = answers[:, output]
    shares = [np.interp(predictions, middles, own) for own in np.eye(len(middles))]
    return np.column_stack(shares)
