"""What a model is asked to do. Everything that depends on the kind of its targets goes through this object.

*Labels* are the user's y. *Targets* are the same as the loss takes them. *Logits* are the module's outputs `(N, K)`,
also where they are numbers to predict, and *answers* are what users get of them.
"""

from .base import Task, TaskName, at_class
from .classes import Classification
from .numbers import Regression, ranges_of
from .several import MultiLabel, OwnTargets

TASKS: dict[str, type[Task]] = {task.name: task for task in (Classification, MultiLabel, Regression)}

__all__ = [
    "TASKS",
    "Classification",
    "MultiLabel",
    "OwnTargets",
    "Regression",
    "Task",
    "TaskName",
    "at_class",
    "ranges_of",
]
