"""Train models to be right for the right reasons."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .checks import check_explainer, check_method
    from .data.columns import Columns
    from .data.for_labels import ForLabels
    from .data.text_masks import Edits, Spans, Words
    from .data.with_masks import WithMasks
    from .discovery import Suspect, Suspects, scan
    from .estimators.classifier import XILClassifier
    from .estimators.regressor import XILRegressor
    from .evaluation.auditing import audit
    from .evaluation.explaining import explain
    from .evaluation.faithful import faithfulness, randomisation_check
    from .evaluation.metrics import counterfactual_score, reliance_score, wr_details, wr_score, wrong_reason
    from .evaluation.proof import compare
    from .evaluation.scorers import counterfactual_scorer, reliance_scorer, wr_scorer
    from .experiments.data import load_data
    from .explainers import Explainer
    from .interaction import Feedback, FeedbackLoop, SimulatedUser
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
    from .probe import Needs, Probe
    from .refills.spreading import Spread, spread_masks
    from .training.loss import XILLoss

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
    "ForLabels",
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
    "Suspect",
    "Suspects",
    "WithMasks",
    "Words",
    "XILClassifier",
    "XILLoss",
    "XILRegressor",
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
    "scan",
    "spread_masks",
    "wr_details",
    "wr_score",
    "wr_scorer",
    "wrong_reason",
]
_HOMES = {
    "data.columns": ["Columns"],
    "data.for_labels": ["ForLabels"],
    "data.text_masks": ["Edits", "Spans", "Words"],
    "data.with_masks": ["WithMasks"],
    "refills.spreading": ["Spread", "spread_masks"],
    "probe": ["Needs", "Probe"],
    "explainers": ["Explainer"],
    "methods": [
        *("CDEP", "CE", "HINT", "RBR", "RRR", "RRRG", "Consistency", "Cosine", "Energy", "ExpectedGradients"),
        *("MaskedAdversary", "Method", "Penalty", "RandR4", "Reward", "RobustViT"),
    ],
    "training.loss": ["XILLoss"],
    "evaluation.auditing": ["audit"],
    "evaluation.explaining": ["explain"],
    "evaluation.faithful": ["faithfulness", "randomisation_check"],
    "evaluation.metrics": ["counterfactual_score", "reliance_score", "wr_details", "wr_score", "wrong_reason"],
    "evaluation.proof": ["compare"],
    "evaluation.scorers": ["counterfactual_scorer", "reliance_scorer", "wr_scorer"],
    "discovery": ["Suspect", "Suspects", "scan"],
    "estimators.classifier": ["XILClassifier"],
    "estimators.regressor": ["XILRegressor"],
    "interaction": ["Feedback", "FeedbackLoop", "SimulatedUser"],
    "checks": ["check_explainer", "check_method"],
    "experiments.data": ["load_data"],
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts without torch, and the loss without skorch."""
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f".{home}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
