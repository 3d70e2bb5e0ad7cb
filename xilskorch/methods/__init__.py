"""XIL methods: the terms that feedback adds to the loss."""

from .base import Method
from .comparisons import Cosine, Energy, Penalty, Reward, RobustViT
from .counterfactual import CE, Consistency
from .neighbourhood import ExpectedGradients, MaskedAdversary, RandR4
from .paper import CDEP, HINT, RBR, RRR, RRRG
from .registry import METHODS, as_method

__all__ = [
    "CDEP",
    "CE",
    "HINT",
    "METHODS",
    "RBR",
    "RRR",
    "RRRG",
    "Consistency",
    "Cosine",
    "Energy",
    "ExpectedGradients",
    "MaskedAdversary",
    "Method",
    "Penalty",
    "RandR4",
    "Reward",
    "RobustViT",
    "as_method",
]
