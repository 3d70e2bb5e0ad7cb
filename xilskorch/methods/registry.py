"""The methods by name."""

from typing import Any

from ..explainers import EXPLAINERS, Explainer, canonical, look_up
from . import counterfactual, neighbourhood, paper  # noqa: F401  (they fill the catalogue)
from .base import Method
from .comparisons import Penalty

METHODS = Method.catalogue()


def as_method(method: Any) -> Any:
    """The object that a name or a class stands for. An explainer stands for its penalty."""
    if isinstance(method, str):
        method = look_up("method", method, METHODS | EXPLAINERS) if canonical(method) != "ig" else Penalty(method)
    if isinstance(method, type) and issubclass(method, Method | Explainer):
        method = method()
    return Penalty(method) if isinstance(method, Explainer) else method
