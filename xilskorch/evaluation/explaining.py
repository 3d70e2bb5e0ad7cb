"""One map for each row, from any explainers."""

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import or_
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..data.masks import to_array
from ..data.rows import Rows
from ..data.sources import DatasetItems
from ..data.texts import Texts
from ..data.with_masks import WithMasks
from ..explainers import Explainer, as_explainer
from ..probe import Needs, Probe
from .context import EvaluationContext, examining


def explain(net: Any, X: Any, explainer: Any = "input_gradient", target: Any = None) -> Any:
    """One map per row.

    Parameters
    ----------
    net : estimator or nn.Module
        A fitted `XILClassifier` or skorch net, a Pipeline or search that ends in one, or a bare module.
    X : any X of `XILClassifier`, with N rows
    explainer : str or Explainer, default="input_gradient"
        A captum attribution class will do too. A list or dict of them gives a dict of results, from one shared pass.
    target : label or array of shape (N,), default=None
        The label or the column of y to explain. By default each row's most probable label, or the first number.

    Returns
    -------
    maps : ndarray
        `(N, H, W)` for images, with channels summed; `(N, T)` for token ids; X's shape otherwise.
        For strings it is a list with a Series of each text's words.

    Examples
    --------
    >>> import numpy as np, torch
    >>> model = torch.nn.Linear(2, 2, bias=False)
    >>> model.weight.data = torch.tensor([[-1.0, 0], [1, 0]])  # it reads the first column alone
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> explain(model, X[:1], "saliency").tolist()
    [[1.0, 0.0]]
    """
    explainers = by_name(explainer)
    with examining(net, X.X if isinstance(X, WithMasks) else X) as context:
        size, targets = len(context.rows), context.targets(target)
        found = zip(*(maps for maps, _ in context.maps([*explainers.values()], np.arange(size), targets)), strict=True)
        results = {name: _joined(parts, context.rows) for name, parts in zip(explainers, found, strict=True)}
    return results if isinstance(explainer, list | tuple | Mapping) else results.popitem()[1]


def by_name(explainers: Any) -> dict[str, Explainer]:
    """One explainer, a list of them or a dict, as a dict."""
    if isinstance(explainers, Mapping):
        named = {name: as_explainer(explainer) for name, explainer in explainers.items()}
    else:
        listed = [*map(as_explainer, explainers if isinstance(explainers, list | tuple) else [explainers])]
        named = {explainer.name: explainer for explainer in listed}
        if len(named) < len(listed):
            raise ValueError("Two explainers have the same name. Pass a dict that gives each its own.")
    if not named:
        raise ValueError("The list of explainers is empty. Name one at least.")
    return named


def suited(context: EvaluationContext, explainers: Sequence[Any]) -> list[Explainer]:
    """Those of the explainers that suit the model."""
    candidates = [*map(as_explainer, explainers)]
    needs = reduce(or_, (explainer.needs for explainer in candidates), Needs())
    probe = Probe(
        context.network,
        next(context.batches(np.arange(1)))[1],
        needs if context.network.traits.transformer else Needs(),
    )
    return [explainer for explainer in candidates if not explainer.unmet(probe)]


def _joined(parts: Sequence[Tensor], rows: Rows) -> Any:
    if parts[0].ndim > 1 and isinstance(rows.source, Texts):
        return rows.source.by_word([row for part in parts for row in to_array(part)], rows.index)
    if len({part.shape[1:] for part in parts}) > 1:  # rows that were padded per batch get more padding
        side = "left" if isinstance(rows.source, DatasetItems) and rows.source.records.pads_left else "right"
        parts = [pad_sequence([row for part in parts for row in part], batch_first=True, padding_side=side)]
    return np.concatenate([to_array(part) for part in parts])
