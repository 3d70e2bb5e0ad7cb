"""Explainers: functions of a probe that say which features mattered."""

from typing import Any

from .._utils.names import canonical, look_up
from .attention import (
    CAT,
    TAM,
    TMME,
    AGrad,
    AttCAT,
    AttentionFlow,
    AttentionGradCAM,
    AttentionRollout,
    BTHead,
    BTToken,
    GradSAS,
    RawAttention,
)
from .base import Explainer
from .cam import CAM, AblationCAM, EigenCAM, EigenGradCAM, FullGrad, GradCAM, GradCAMPlusPlus, ScoreCAM
from .captum import Captum, is_captum_class
from .concept import CAV
from .gradient import ContrastiveGradientNorm, ContrastiveInputXGradient, InputGradient, InputXGradient, Saliency
from .mixing import ALTI, ALTILogit, ContrastiveALTILogit
from .patches import TIS, ViTCX
from .path import (
    DiscretizedIntegratedGradients,
    GradientShap,
    IntegratedGradients,
    LayerIntegratedGradients,
    SmoothGrad,
)
from .perturbation import RISE, InputErasure, Occlusion, SoundnessSaliency
from .relevance import AGF, CLRP, LRP, RAP, SGLRP, DeepLift, DeepShap, GuidedBackprop, LRPRollout, PartialLRP, RePAGrad
from .surrogate import LIME, Anchors, KernelShap

EXPLAINERS = Explainer.catalogue()

__all__ = [
    "AGF",
    "ALTI",
    "CAM",
    "CAT",
    "CAV",
    "CLRP",
    "EXPLAINERS",
    "LIME",
    "LRP",
    "RAP",
    "RISE",
    "SGLRP",
    "TAM",
    "TIS",
    "TMME",
    "AGrad",
    "ALTILogit",
    "AblationCAM",
    "Anchors",
    "AttCAT",
    "AttentionFlow",
    "AttentionGradCAM",
    "AttentionRollout",
    "BTHead",
    "BTToken",
    "Captum",
    "ContrastiveALTILogit",
    "ContrastiveGradientNorm",
    "ContrastiveInputXGradient",
    "DeepLift",
    "DeepShap",
    "DiscretizedIntegratedGradients",
    "EigenCAM",
    "EigenGradCAM",
    "Explainer",
    "FullGrad",
    "GradCAM",
    "GradCAMPlusPlus",
    "GradSAS",
    "GradientShap",
    "GuidedBackprop",
    "InputErasure",
    "InputGradient",
    "InputXGradient",
    "IntegratedGradients",
    "KernelShap",
    "LRPRollout",
    "LayerIntegratedGradients",
    "Occlusion",
    "PartialLRP",
    "RawAttention",
    "RePAGrad",
    "Saliency",
    "ScoreCAM",
    "SmoothGrad",
    "SoundnessSaliency",
    "ViTCX",
    "as_explainer",
    "with_map",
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


def with_map(explainer: Any) -> Explainer:
    """`as_explainer`, for a use that takes maps."""
    found = as_explainer(explainer)
    if not found.has_map:
        raise ValueError(f"{found.name} gives one number per row and no map. Use it in explain or as a term of xil.")
    return found
