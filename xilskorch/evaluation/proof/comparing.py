"""Two models on the same rows: is the shortcut gone, and at what cost?"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...data.loaders import as_dataset
from ...data.task import Task
from ...refills.refiller import Refill
from ...refills.spreading import spreader_for
from ..context import EvaluationContext, examining
from .estimates import estimate
from .evidence import Evidence, gather
from .measures import check_groups, measures_of
from .verdict import judge

_COLUMNS = ["before", "after", "change", "low", "high"]


def compare(
    before: Any,
    after: Any,
    X: Any,
    y: Any = None,
    masks: Any = None,
    groups: Any = None,
    *,
    reward_masks: Any = None,
    refill: Refill = "swap",
    n_refills: int = 5,
    random_state: int | None = 0,
) -> pd.DataFrame:
    """Did a revision remove the shortcut, and what did it cost?

    Rows that either model is known to have been trained on are left out. If only some images or series have marks,
    these are spread to the others, so that the thing is also tested where nobody marked it.

    Parameters
    ----------
    before, after : estimator or nn.Module
        Two models as in `audit`, or anything with `predict_proba`.
    X : any X of `XILClassifier`, with N rows
        Held-out rows, with or without the shortcut.
    y : array of shape (N,), default=None
        The labels. They may be left out if X is a Dataset that has them.
    masks : array of shape (N, ...) or (1, ...), dict or rule, default=None
        As in `XILClassifier.fit`. They may be left out if X carries them.
    groups : array of shape (N,), default=None
        Each row's group, such as its hospital. It adds each group's accuracy and the worst.
    reward_masks, refill, n_refills, random_state
        As in `reliance_score`.

    Returns
    -------
    table : DataFrame
        One row per measure, with `before`, `after`, `change`, and a paired 95 % interval of the change from `low` to
        `high`. `table.attrs["verdict"]` is "gone", "reduced", "remains", "unproven" or "damaged", and
        `table.attrs["summary"]` gives the reason and the cost in words.

    Examples
    --------
    >>> from xilskorch import XILClassifier
    >>> from xilskorch.datasets import load_decoy_digits
    >>> from xilskorch.models import MLP
    >>> train, test = load_decoy_digits()
    >>> net = XILClassifier(MLP, verbose=0, random_state=0).fit(train.X, train.y)
    >>> fixed = XILClassifier(net.module_, verbose=0, random_state=0).fit(train.X, train.y, masks=train.masks)
    >>> compare(net, fixed, test.X, test.y, test.masks).attrs["verdict"]
    'gone'
    """
    X = as_dataset(X)  # a stream is read once, for both models
    seed = int(np.random.default_rng(random_state).integers(2**31))  # both models get the same refills
    with (
        examining(before, X, y, masks, reward_masks, any_model=True) as old,
        examining(after, X, y, masks, reward_masks, any_model=True) as new,
    ):
        groups = check_groups(groups, len(new.rows))
        if old.task.name != new.task.name:
            raise ValueError(
                f"The first model {old.task.in_words}, but the second {new.task.in_words}. Pass two alike."
            )
        unseen = np.flatnonzero(~(old.was_trained_on() | new.was_trained_on()))
        n_seen = len(new.rows) - len(unseen)
        doubt = f" {n_seen} rows were left out, because a model was trained on them." if n_seen else ""
        if n_seen and len(np.unique(new.task.strata(new.true_targets)[unseen])) < 2:
            return _without_figures(f"Unproven: too few rows are left.{doubt} Pass held-out rows.", new.task)
        evidence = []
        for context in (old, new):
            context = _with_spread_marks(context)  # first, since the only marks may lie on training rows
            context = replace(context, rows=context.rows.subset(unseen))
            evidence.append(gather(context, refill, n_refills, seed))
    return comparison(*evidence, groups=None if groups is None else groups[unseen], doubt=doubt, random_state=seed)


def comparison(
    before: Evidence, after: Evidence, *, groups: np.ndarray | None = None, doubt: str = "", random_state: int = 0
) -> pd.DataFrame:
    """`compare`'s table from the evidence on the same rows. `doubt` is as in `judge`."""
    rng = np.random.default_rng(random_state)
    old, new = measures_of(before.paired_with(after), groups), measures_of(after.paired_with(before), groups)
    rows = {}
    for name in new:
        change = estimate(new[name], rng, minus=old[name])
        rows[name] = [old[name].value, new[name].value, *change[:3]]
    table = pd.DataFrame.from_dict(rows, orient="index", columns=_COLUMNS).rename_axis("measure")
    table.attrs["verdict"], table.attrs["summary"] = judge(old, new, rng, doubt)
    return table


def _with_spread_marks(context: EvaluationContext) -> EvaluationContext:
    """Marks are taken as given unless their appearance reliably foretells others."""
    spreader = spreader_for(context.rows, "masks", "auto", context.network.traits.modality)
    if spreader is None or spreader.report.by == "place" or not spreader.report.is_reliable:
        return context
    return replace(context, rows=spreader.spread_over(context.rows))


def _without_figures(summary: str, task: Task) -> pd.DataFrame:
    scores = ["r2", "mean_absolute_error"] if task.name == "regression" else ["accuracy", "balanced_accuracy", "auc"]
    names = [*scores, f"factual_{task.main_score}", f"counterfactual_{task.main_score}", "reliance"]
    table = pd.DataFrame(np.nan, pd.Index(names, name="measure"), _COLUMNS)
    table.attrs = {"verdict": "unproven", "summary": summary}
    return table
