"""Which task a module is for, by what it says of itself or by the labels."""

from typing import Any

import numpy as np
from torch import nn

from ..labels import are_flags, output_names
from . import TASKS, Regression, Task, TaskName

PROBLEM_TYPES: dict[TaskName, str] = {
    "classification": "single_label_classification",
    "multi_label": "multi_label_classification",
    "regression": "regression",
}
_SCALE = "target_scale_"  # the attribute of a module that `XILRegressor` has trained


def stated_task(module: nn.Module) -> TaskName | None:
    """That of a Hugging Face head's `problem_type`, or of an earlier regression."""
    problem = getattr(getattr(module, "config", None), "problem_type", None)
    stated = next((name for name, own in PROBLEM_TYPES.items() if own == problem), None)
    return stated or ("regression" if hasattr(module, _SCALE) else None)


def require_task(module: nn.Module, name: TaskName) -> None:
    """Refuse a Hugging Face head that was made for another task."""
    problem = getattr(getattr(module, "config", None), "problem_type", None)
    stated = stated_task(module)
    if problem and stated and stated != name:
        raise ValueError(
            f"The module's head is for {problem}, so it {TASKS[stated].in_words}, but what is asked for here is a "
            f'model that {TASKS[name].in_words}. Use {_HOW_TO[stated]}, or load it with problem_type="'
            f'{PROBLEM_TYPES[name]}".'
        )


_HOW_TO = {
    "classification": "XILClassifier with one label for each row",
    "multi_label": "XILClassifier with a column of zeros and ones for each label",
    "regression": "XILRegressor",
}


def task_shown_by(labels: np.ndarray, n_outputs: int | None) -> TaskName:
    """For a model that does not say. One output cannot tell more than two classes apart."""
    if labels.ndim == 2:
        return "multi_label" if are_flags(labels) else "regression"
    if labels.dtype.kind not in "iuf":
        return "classification"
    has_fractions = bool((labels != labels.round()).any())
    return "regression" if has_fractions or (n_outputs == 1 and len(np.unique(labels)) > 2) else "classification"


def task_as_it_is(name: TaskName, module: nn.Module, n_outputs: int, columns: np.ndarray | None = None) -> Task:
    """The task of a module that has a target for each output. `columns` are the names that y gives those."""
    own = output_names(module)
    is_named = len(own) == n_outputs and not own[0].startswith("LABEL_")
    if columns is not None and len(columns) == n_outputs and not (is_named and {*own} == {*columns}):
        classes = columns
    else:
        classes = np.array(own, object) if is_named else np.arange(n_outputs)
    if name != "regression":
        return TASKS[name](classes)
    known = known_scale(module)
    fits = all(len(values) in (1, n_outputs) for values in known.values())  # its head may have been exchanged since
    return Regression(classes, **known) if fits else Regression(classes)


def known_scale(module: nn.Module) -> dict[str, Any]:
    """`shift` and `scale`, if an earlier regression has set them."""
    return dict(zip(("shift", "scale"), map(np.array, getattr(module, _SCALE, ())), strict=False))


def note_task(module: nn.Module, task: Task) -> None:
    """Let a module say what it was trained for, so that it is read rightly without its estimator."""
    config: Any = getattr(module, "config", None)
    if hasattr(config, "problem_type") and task.name != "classification":
        config.problem_type = PROBLEM_TYPES[task.name]
    if isinstance(task, Regression):
        setattr(module, _SCALE, (np.ravel(task.shift).tolist(), np.ravel(task.scale).tolist()))
    elif hasattr(module, _SCALE):
        delattr(module, _SCALE)
