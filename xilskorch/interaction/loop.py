"""Fit, Select, Explain, Obtain, Revise."""

import os
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from .._utils.modules import unwrapped
from .._utils.names import look_up
from .._utils.randomness import child_seed
from ..data.columns import Columns
from ..data.for_labels import bare, held_for, labels_held_by
from ..data.masks import KINDS, Rule, is_dict
from ..data.pairs import with_pairs_joined
from ..data.text_masks import Spans, Words
from ..data.with_masks import WithMasks, count_rows, take
from ..estimators.with_terms import XILEstimator
from ..evaluation.context import examining
from ..evaluation.explaining import by_name
from ..methods import Reward
from ..training.terms import AUTO, is_auto, parse_terms
from .feedback import Feedback
from .feedback_file import ALL
from .marking import Marking
from .selection import STRATEGIES

_MOST_SEEN = 100  # of the rows that were seen, Select takes so many of the latest into account


class FeedbackLoop:
    """The interactive loop, with one method for each of its steps. The `net` that it is given is never changed.

    Parameters
    ----------
    net : XILClassifier or XILRegressor
        Fitted or not. Revisions have its parameters, and `xil="auto"` if it has no terms.
    X : any X of `XILClassifier`, with N rows
        The training rows.
    y : array of shape (N,), default=None
        The labels. They may be left out if X is a Dataset that has them.
    masks, reward_masks : array of shape (N, ...) or (1, ...), dict or rule, default=None
        As in `XILClassifier.fit`.
    feedback : path, Feedback or None, default=None
        A file to which marks are written as they are obtained. Those that it already has count too.
    random_state : int or None, default=0
        Seeds the selection and the revisions.

    Attributes
    ----------
    net : XILClassifier or XILRegressor
        The current model.
    earlier : list
        The models before it, to which `roll_back` returns.
    seen : list of int
        The rows that feedback was obtained for, including those without a mark. Select passes over them.

    Examples
    --------
    >>> import numpy as np
    >>> from xilskorch import XILClassifier, models
    >>> X, y = np.random.default_rng(0).normal(size=(40, 3)), np.arange(40) % 2
    >>> loop = FeedbackLoop(XILClassifier(models.MLP, verbose=0), X, y)
    >>> rows = loop.select(2)
    >>> revised = loop.obtain(rows, masks=[[0, 0, 1], [0, 0, 1]]).revise().net
    >>> [name for name, lam in revised.xil_]
    ['consistency', 'ce']
    """

    def __init__(
        self,
        net: XILEstimator,
        X: Any,
        y: Any = None,
        masks: Any = None,
        reward_masks: Any = None,
        *,
        feedback: str | os.PathLike[str] | Feedback | None = None,
        random_state: int | None = 0,
    ) -> None:
        if not isinstance(net, XILEstimator):
            raise TypeError(
                f"net must be an XILClassifier or XILRegressor, but got {type(net).__name__}. Wrap it in one."
            )
        is_carrier = isinstance(X, WithMasks) and masks is None and reward_masks is None
        self.given = X if is_carrier else WithMasks(X, masks, reward_masks)
        self.net, self.y, self.random_state = net, y, random_state
        self.X = with_pairs_joined(self.given.X, has_tokenizer=True) if net.tokenizer else self.given.X
        self.masks_hold_for = labels_held_by(self.given.masks, self.given.reward_masks)  # so does the feedback
        self.feedback = feedback if isinstance(feedback, Feedback) else Feedback(feedback)
        self.marking = Marking(self.feedback, self.X, read=net.get_rows)
        self.rng = np.random.default_rng(random_state)
        self.earlier: list[XILEstimator] = []
        self.seen = [*self.marking.annotated, *self.marking.left_unmarked]

    def fit(self) -> Self:
        """Train the first model, without feedback. One that is already fitted stays as it is."""
        if not self.net.initialized_:
            self.net = clone(self.net).fit(self.X, self.y, xil=[])
        return self

    def select(self, n: int = 10, strategy: str = "clusters", explainers: Any = None, pool: int | None = None) -> Any:
        """The positions of `n` rows to look at next, the best first.

        Parameters
        ----------
        strategy
            "clusters" of similar explanations, "uncertainty", "disagreement" between explainers, or "random".
        explainers
            For clusters and disagreement. By default they are quick ones that suit the model.
        pool
            How many random rows to choose from. By default from 32 for large rows to 1,024 for small ones.
        """
        rank, chosen = look_up("strategy", strategy, STRATEGIES), explainers and [*by_name(explainers).values()]
        if n < 1 or (pool is not None and pool < n):
            raise ValueError(f"n must be at least 1 and at most pool, but got n={n} and pool={pool}.")
        seen = [*self.seen]
        unseen = self.rng.permutation(np.setdiff1d(np.arange(count_rows(self.X)), seen))
        if not len(unseen):
            return unseen
        with examining(self.fit().net, take(self.X, unseen[:8])) as context:
            usual = max(4 * context.rows_per_pass, 32, 3 * n)
        candidates = unseen[: pool or usual]
        rows = np.concatenate([candidates, np.array(seen[-_MOST_SEEN:], int)])
        with examining(self.net, take(self.X, rows)) as context:
            new, old = np.split(np.arange(len(rows)), [len(candidates)])
            return rows[rank(context, new, old, n, chosen)[:n]]

    def explain(self, rows: Any, explainer: Any = "input_gradient") -> Any:
        """The current model's maps of some rows, as `explain` gives them."""
        return self.fit().net.explain(take(self.X, np.array(self._positions(rows))), explainer)

    def obtain(self, rows: Any, masks: Any = None, reward_masks: Any = None) -> Self:
        """Record the marks of some rows, in place of any of that kind that they had.

        `masks` and `reward_masks` each hold one mask for each of `rows`, or are a user: a callable that gives a
        row's mask, or None. With one row or with `rows="all"`, they are that one mask. A table's mask may list
        column names, and a text's lists words or spans.
        """
        is_all, entries = isinstance(rows, str) and rows == ALL, []
        positions: list[Any] = [None] if is_all else self._positions(rows)
        masks, reward_masks = (
            SimulatedUser(own) if isinstance(own, Words | Columns) else own for own in (masks, reward_masks)
        )
        answers = {
            kind: [*map(given, positions)] if callable(given) else given if np.ndim(rows) else [given]
            for kind, given in zip(KINDS, (masks, reward_masks), strict=True)
            if given is not None
        }
        for kind, given in answers.items():
            if not hasattr(given, "__len__") or len(given) != len(positions):
                raise ValueError(f"{kind} must hold one mask for each of the {len(positions)} rows, or be a callable.")
        with self.feedback.editing():
            for place, row in enumerate(positions):
                own = {kind: getattr(given, "iloc", given)[place] for kind, given in answers.items()}
                marks = {
                    kind: [] if mask is None else self.marking.row_format.marks(mask, row) for kind, mask in own.items()
                }
                entries.append(self.marking.entry(row).model_copy(update=marks))
            self.feedback.put(*entries)
        if not is_all:
            self.seen = [*dict.fromkeys([*self.seen, *positions])]
        return self

    @property
    def data(self) -> WithMasks:
        """X with all masks so far."""
        both_kinds = self.marking.over(bare(self.given.masks), bare(self.given.reward_masks))
        return WithMasks(self.X, *(held_for(masks, self.masks_hold_for) for masks in both_kinds))

    def revise(self, **params: Any) -> Self:
        """Go on training a copy of the current model with all feedback so far. `params` hold for this call."""
        data, net = self.data, self.fit().net
        if data.masks is None and data.reward_masks is None:
            raise ValueError("There is no feedback to revise with. Mark a row first.")
        kept = {key: value for key, value in clone(net).get_params(deep=False).items() if not key.startswith("module")}
        kept |= {
            "xil": terms_for(net.xil if parse_terms(net.xil) else "auto", self.feedback, data),
            "random_state": child_seed(self.random_state, len(self.earlier), len(self.seen)),
        }
        if "classes" in kept:
            kept["classes"] = net.task.classes
        revised = type(net)(unwrapped(net.module_), **kept).set_params(**params).fit(data, self.y)
        for key in params.keys() - kept.keys():  # a nested parameter that the model did not have
            revised.__dict__.pop(key, None)
        for key in params.keys() & kept.keys():
            setattr(revised, key, kept[key])
        revised.xil, revised.preprocessing_ = net.xil, net.preprocessing_
        revised.module_options_ = {**net.module_options_, **net.get_params_for("module")}
        self.net, self.earlier = revised, [*self.earlier, net]
        return self

    def roll_back(self) -> Self:
        """Return to the model before the last revision. The feedback stays."""
        if not self.earlier:
            raise ValueError("There is no revision to roll back.")
        *self.earlier, self.net = self.earlier
        return self

    def simulate(
        self,
        user: Callable[[int], Any],
        score: Callable[[XILEstimator], float],
        rounds: Iterable[int] = (5, 5, 10),
        strategy: str = "clusters",
    ) -> pd.Series:
        """The model's `score` by the number of rows seen, before and after each round of so many rows."""
        scores = {len(self.seen): score(self.fit().net)}
        for n in rounds:
            data = self.obtain(self.select(n, strategy), user).data
            if data.masks is not None or data.reward_masks is not None:
                self.revise()
            scores[len(self.seen)] = score(self.net)
        return pd.Series(scores, name=strategy).rename_axis("annotations")

    def _positions(self, rows: Any) -> list[int]:
        positions, size = np.atleast_1d(rows), count_rows(self.X)
        if positions.size and (positions.dtype.kind not in "iu" or not 0 <= positions.min() <= positions.max() < size):
            raise ValueError(f"rows must be positions in X, from 0 to {size - 1}, but got {rows!r}.")
        return positions.tolist()


class SimulatedUser:
    """Answers from known masks, for `FeedbackLoop.obtain` and `simulate`.

    Parameters
    ----------
    masks : array of shape (N, ...) or (1, ...), dict, Columns, Words or Spans

    Examples
    --------
    >>> user = SimulatedUser({3: [0, 0, 1]})
    >>> user(3), user(4)
    ([0, 0, 1], None)
    """

    def __init__(self, masks: Any) -> None:
        self.masks = masks

    def __call__(self, row: int) -> Any:
        masks = self.masks
        if is_dict(masks):
            return masks.get(row)
        if isinstance(masks, Rule):
            return masks.entries[row] if isinstance(masks, Spans) else masks
        return getattr(masks, "iloc", masks)[row if len(masks) > 1 else 0]


def terms_for(xil: Any, feedback: Feedback, data: WithMasks) -> Any:
    """Beside masks, "auto" has no term for reward masks. It gets one if a person has marked what should matter."""
    was_marked = any(entry.reward_masks for entry in feedback.entries.values())
    has_both = data.masks is not None and data.reward_masks is not None
    return [*AUTO, Reward("saliency", "energy")] if is_auto(xil) and was_marked and has_both else xil
