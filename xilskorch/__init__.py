"""Train classifiers to be right for the right reasons."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .auditing import audit
    from .carrier import WithMasks
    from .checks import check_explainer, check_method
    from .classifier import XILClassifier
    from .columns import Columns
    from .experiments.data import load_data
    from .explainers import Explainer
    from .faithful import faithfulness, randomisation_check
    from .inspection import explain
    from .interaction import Feedback, FeedbackLoop, SimulatedUser
    from .marks import Edits, Spans, Words
    from .methods import (
        CDEP,
        CE,
        HINT,
        RBR,
        RRR,
        RRRG,
        Consistency,
        Cosine,
        Energy,
        ExpectedGradients,
        MaskedAdversary,
        Method,
        Penalty,
        RandR4,
        Reward,
        RobustViT,
    )
    from .metrics import counterfactual_score, reliance_score, wr_details, wr_score, wrong_reason
    from .probe import Needs, Probe
    from .proof import compare
    from .scorers import counterfactual_scorer, reliance_scorer, wr_scorer
    from .spreading import Spread, spread_masks

__all__ = [
    "CDEP",
    "CE",
    "HINT",
    "RBR",
    "RRR",
    "RRRG",
    "Columns",
    "Consistency",
    "Cosine",
    "Edits",
    "Energy",
    "ExpectedGradients",
    "Explainer",
    "Feedback",
    "FeedbackLoop",
    "MaskedAdversary",
    "Method",
    "Needs",
    "Penalty",
    "Probe",
    "RandR4",
    "Reward",
    "RobustViT",
    "SimulatedUser",
    "Spans",
    "Spread",
    "WithMasks",
    "Words",
    "XILClassifier",
    "audit",
    "check_explainer",
    "check_method",
    "compare",
    "counterfactual_score",
    "counterfactual_scorer",
    "explain",
    "faithfulness",
    "load_data",
    "randomisation_check",
    "reliance_score",
    "reliance_scorer",
    "spread_masks",
    "wr_details",
    "wr_score",
    "wr_scorer",
    "wrong_reason",
]
_HOMES = (
    *("carrier", "marks", "columns", "probe", "spreading", "explainers"),
    *("proof", "methods", "inspection", "classifier"),  # in this order, since `methods` has a module called compare
    *("metrics", "scorers", "auditing", "faithful", "interaction", "checks", "experiments.data"),
)


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts without torch."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    modules = (import_module(f".{home}", __name__) for home in _HOMES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))


def __dir__() -> list[str]:
    return list(__all__)
