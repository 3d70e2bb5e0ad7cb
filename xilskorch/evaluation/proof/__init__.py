"""Does a model still use the marked part, and what did the fix cost?"""

from .comparing import compare, comparison
from .estimates import Measure, estimate
from .evidence import Evidence, gather
from .measures import check_groups, deviation_of, measures_of
from .trials import run_trials
from .verdict import FEWEST_ROWS, Verdict, judge

__all__ = [
    "FEWEST_ROWS",
    "Evidence",
    "Measure",
    "Verdict",
    "check_groups",
    "compare",
    "comparison",
    "deviation_of",
    "estimate",
    "gather",
    "judge",
    "measures_of",
    "run_trials",
]
