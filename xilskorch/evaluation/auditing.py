"""Every measure of one model in one table."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..explainers import Explainer, with_map
from ..refills.refiller import Refill
from .context import EvaluationContext, examining, has_module
from .explaining import by_name, suited
from .metrics import floor_of, wrong_reason_of
from .proof import Measure, check_groups, estimate, gather, measures_of

_EXPLAINED_VALUES = 2**20
_ONE_PASS_EXPLAINERS = "input_gradient", "grad_cam"
_ONLY_IN_COMPARE = "balanced_accuracy", "auc", "recall_"


def audit(
    net: Any,
    X: Any,
    y: Any = None,
    masks: Any = None,
    explainers: Sequence[Any] | None = None,
    *,
    groups: Any = None,
    reward_masks: Any = None,
    wr_rows: int | None = None,
    refill: Refill = "swap",
    n_refills: int = 5,
    random_state: int | None = 0,
) -> pd.DataFrame:
    """Does a model use the masked features? All measures, each with a 95 % bootstrap interval over rows.

    Parameters
    ----------
    net : estimator or nn.Module
        As in `explain`: it may be a bare module that was trained elsewhere. Anything else with `predict_proba`, such as
        gradient boosting, gets all measures but wr.
    X : any X of `XILClassifier`, with N rows
    y : array of shape (N,), default=None
        The labels. They may be left out if X is a Dataset that has them.
    masks : array of shape (N, ...) or (1, ...), dict or rule, default=None
        As in `XILClassifier.fit`. They may be left out if X carries them.
    explainers : list of str or Explainer, default=None
        Those to report wr for. By default "input_gradient", and "grad_cam" if it suits the model. The paper's other
        two, "integrated_gradients" and "lime", take a hundred times as long or more.
    groups : array of shape (N,), default=None
        Each row's group, such as its hospital. It adds each group's accuracy and the worst.
    wr_rows : int, default=None
        wr is computed on at most this many annotated rows, drawn at random. By default that is 200, and fewer for large
        rows, down to 10 for photos of 224×224, where LIME takes seconds for each.
    reward_masks, refill, n_refills, random_state
        As in `reliance_score`.

    Returns
    -------
    table : DataFrame
        One row per measure, with its `value`, the interval's `low` and `high`, and the number of `rows`. A wr
        also has its count of `blank` maps and its `floor`: the wr of the same network with the masked features
        held at zero, where it cannot use them. `counterfactual_accuracy` is to be compared with `factual_accuracy`,
        which is that of the same rows as they are. Both weigh the classes equally, as reliance does.

    Examples
    --------
    >>> import numpy as np, torch
    >>> model = torch.nn.Linear(2, 2, bias=False)
    >>> model.weight.data = torch.tensor([[-1.0, 0], [1, 0]])  # it reads the first column alone
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> y = (X[:, 0] > 0).astype(int)
    >>> table = audit(model, X, y, masks=[[0, 1]], explainers=["saliency"])
    >>> table.value[["accuracy", "reliance", "wr_saliency"]].tolist()
    [1.0, 0.0, 0.0]
    """
    rng = np.random.default_rng(random_state)
    if explainers and not has_module(net):
        raise TypeError(f"wr needs a torch module to explain, but got {type(net).__name__}. Leave out explainers.")
    with examining(net, X, y, masks, reward_masks, any_model=True) as context:
        if explainers is None and has_module(net):
            explainers = suited(context, _ONE_PASS_EXPLAINERS)
        chosen = {name: with_map(explainer) for name, explainer in by_name(explainers).items()} if explainers else {}
        groups = check_groups(groups, len(context.rows))
        marked = context.annotated()
        measures = measures_of(gather(context, refill, n_refills, random_state), groups)
        table = {
            name: estimate(measure, rng)._asdict()
            for name, measure in measures.items()
            if not name.startswith(_ONLY_IN_COMPARE)
        }
        _warn_of_training_rows(context)
        if wr_rows is None:
            wr_rows = int(np.clip(_EXPLAINED_VALUES // np.prod(context.rows.shape[1:]), 10, 200))
        explained = np.sort(rng.permutation(marked)[:wr_rows])
        table |= {f"wr_{name}": _wr(context, explainer, explained, rng) for name, explainer in chosen.items()}
    columns = ["value", "low", "high", "floor", "rows", "blank"]
    frame = pd.DataFrame.from_dict(table, orient="index").reindex(columns=columns)
    return frame.astype({"rows": int, "blank": "Int64"}).rename_axis("measure")


def _wr(
    context: EvaluationContext, explainer: Explainer, positions: np.ndarray, rng: np.random.Generator
) -> dict[str, Any]:
    result = wrong_reason_of(context, explainer, positions)
    found = estimate(Measure(result.per_row, np.zeros(len(result.per_row))), rng)._replace(value=result.score)
    return found._asdict() | {"floor": floor_of(context, explainer, positions), "blank": result.n_blank}


def _warn_of_training_rows(context: EvaluationContext) -> None:
    is_seen = context.was_trained_on()[context.annotated()]
    if is_seen.mean() > 0.5:
        warnings.warn(
            f"The model was trained on {is_seen.sum()} of these {len(is_seen)} marked rows, so their scores prove "
            "nothing. Audit held-out rows. spread_masks(X, masks, to=X_test) gives them marks.",
            stacklevel=3,
        )
