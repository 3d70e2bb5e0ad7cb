"""XIL methods: the terms that feedback adds to the loss."""

from .base import Method
from .compare import Cosine, Energy, Penalty, Reward, RobustViT
from .completing import with_feedback_for
from .counterfactual import CE, Consistency
from .losses import Losses
from .neighbourhood import ExpectedGradients, MaskedAdversary, RandR4
from .objective import Objective
from .paper import CDEP, HINT, RBR, RRR, RRRG
from .terms import AUTO, METHODS, Term, as_method, is_auto, parse_terms, term_params, with_term_params

__all__ = [
    "AUTO",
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
    "Losses",
    "MaskedAdversary",
    "Method",
    "Objective",
    "Penalty",
    "RandR4",
    "Reward",
    "RobustViT",
    "Term",
    "as_method",
    "is_auto",
    "parse_terms",
    "term_params",
    "with_feedback_for",
    "with_term_params",
]
