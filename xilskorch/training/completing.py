"""The feedback that terms train on: what a person gave, and what follows from it."""

from typing import Any

from ..data.masks import KINDS
from ..data.modality import Modality
from ..data.rows import Rows
from ..refills.spreading import Spread, check_spread, spreader_for
from .terms import is_auto, parse_terms


def with_feedback_for(
    xil: Any, rows: Rows, feedback_batch_size: Any, spread: Any, modality: Modality
) -> tuple[Rows, dict[str, Spread]]:
    """The rows with the kinds of marks that the terms read spread over them, and what was done for each kind.

    With reward masks alone, xil="auto" puts all that lies outside them out of use.
    """
    check_spread(spread)
    kinds = {method.feedback for method, lam in parse_terms(xil).values() if lam != 0}
    if is_auto(xil) and not len(rows.annotated.get("masks", ())):
        kinds = {"reward_masks"}
    reports = {}
    for kind in KINDS:
        spreader = (
            spreader_for(rows, kind, spread, modality) if kind in kinds and is_auto(feedback_batch_size) else None
        )
        if spreader is not None:
            reports[kind] = spreader.report
            if spreader.report.by == "appearance":
                rows = spreader.spread_over(rows)
    return (rows.with_outside_masked() if is_auto(xil) else rows), reports
