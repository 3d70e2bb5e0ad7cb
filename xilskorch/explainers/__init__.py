"""Explainers: functions of a probe that say which features mattered."""

from typing import Any

from ..names import canonical, look_up
from .base import Explainer
from .cam import GradCAM
from .captum import Captum, is_captum_class
from .gradient import InputGradient, InputXGradient, Saliency
from .path import IntegratedGradients
from .surrogate import LIME

EXPLAINERS = {name: cls for name, cls in Explainer.catalogue().items() if cls is not Captum}

__all__ = [
    "EXPLAINERS",
    "LIME",
    "Captum",
    "Explainer",
    "GradCAM",
    "InputGradient",
    "InputXGradient",
    "IntegratedGradients",
    "Saliency",
    "as_explainer",
]


def as_explainer(explainer: Any) -> Explainer:
    """The explainer that a name, an object, one of our classes or one of captum's stands for."""
    if isinstance(explainer, str):
        if canonical(explainer) == "ig":
            raise ValueError(
                "'ig' is ambiguous: the paper means 'input_gradient' by it, and most readers "
                "'integrated_gradients'. Write one of those."
            )
        return look_up("explainer", explainer, EXPLAINERS)()
    if isinstance(explainer, Explainer):
        return explainer
    if isinstance(explainer, type) and issubclass(explainer, Explainer):
        return explainer()
    if is_captum_class(explainer):
        return Captum(explainer)
    raise TypeError(
        f"explainer must be a name, an Explainer or a captum attribution class (not an instance), "
        f"but got {explainer!r}. The names are: {', '.join(EXPLAINERS)}."
    )
