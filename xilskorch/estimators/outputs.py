"""The names of a module's outputs, where each has a column of y."""

from typing import Any

import numpy as np

from ..data.rows import Rows
from ..data.task import Task, TaskName
from ..data.task.deciding import task_as_it_is
from ..probe import Network


def task_with_names(name: TaskName, network: Network, rows: Rows, known: Any) -> Task:
    """Predictions have the outputs' order, so y's columns must have it too. `known` are names from before."""
    columns, n_outputs = rows.label_columns, network.traits.n_outputs
    if known is not None and np.shape(known) != (n_outputs,):
        raise ValueError(f"classes must name each of the module's {n_outputs} outputs, but got {known}.")
    task = task_as_it_is(name, network.eager, n_outputs, columns if known is None else np.asarray(known))
    rows.encoded(task)
    names = np.asarray(task.classes).tolist()
    if columns is not None and {*columns} == {*names} and [*columns] != names:
        raise ValueError(f"y's columns are in another order than the module's outputs. Pass y[{names}].")
    return task
