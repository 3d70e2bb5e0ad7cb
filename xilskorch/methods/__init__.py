"""XIL methods: the terms that feedback adds to the loss."""

from .base import Method
from .counterfactual import CE
from .objective import Objective
from .paper import CDEP, HINT, RBR, RRR, RRRG
from .terms import METHODS, Term, parse_terms, term_params, with_term_params

__all__ = [
    "CDEP",
    "CE",
    "HINT",
    "METHODS",
    "RBR",
    "RRR",
    "RRRG",
    "Method",
    "Objective",
    "Term",
    "parse_terms",
    "term_params",
    "with_term_params",
]
