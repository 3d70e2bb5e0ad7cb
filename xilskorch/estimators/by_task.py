"""The estimator for a task, or for a saved model."""

from pathlib import Path
from typing import Any

from ..data.task import TaskName
from ..storage import saved_task
from .classifier import XILClassifier
from .regressor import XILRegressor
from .with_terms import XILEstimator


def estimator_for(task: TaskName) -> type[XILClassifier | XILRegressor]:
    return XILRegressor if task == "regression" else XILClassifier


def load_model(path: Path, module: Any = None, **params: Any) -> XILEstimator:
    return estimator_for(saved_task(path)).load(path, module, **params)
