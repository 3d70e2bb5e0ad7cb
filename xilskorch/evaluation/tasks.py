"""The task of a model that is to be examined."""

from typing import Any

from sklearn.base import RegressorMixin

from ..data.rows import Rows, labelled
from ..data.task import Classification, Task, TaskName
from ..data.task.deciding import stated_task, task_as_it_is, task_shown_by
from ..probe import Network


def task_of(net: Any, network: Network, rows: Rows) -> Task:
    """That of an estimator's fit. A bare module may state one, and otherwise the labels show it."""
    task = getattr(net, "task_", None)
    if not isinstance(task, Task):
        name = _name_for(net, network, rows)
        if name == "classification":
            task = Classification(getattr(net, "output_classes_", getattr(net, "classes_", None)))
        else:
            task = task_as_it_is(name, network.eager, network.traits.n_outputs, rows.label_columns)
    return task.only_for(rows.masks_hold_for)


def _name_for(net: Any, network: Network, rows: Rows) -> TaskName:
    if isinstance(net, RegressorMixin):
        return "regression"
    if hasattr(net, "output_classes_"):
        return "classification"
    stated = stated_task(network.eager)
    if stated:
        return stated
    if rows.y is None:
        return "classification" if rows.masks_hold_for is None else "multi_label"
    return task_shown_by(labelled(rows), network.traits.n_outputs)
