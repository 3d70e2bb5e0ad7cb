"""The measures as scikit-learn scorers, which get their masks by routing or from `WithMasks`."""

import inspect
from collections.abc import Callable
from typing import Any

from sklearn.utils.metadata_routing import MetadataRequest

from .._utils.introspection import is_scoring_a_fold
from ..data.masks import KINDS
from ..explainers import with_map
from .context import MissingMasksError
from .metrics import as_scorer, counterfactual_score, reliance_score, wr_score

_HOW_TO_PASS_MASKS = """\
The scorer got no masks. scikit-learn hands masks= to a scorer only when metadata routing is on. Either
  1. let X carry them:   search.fit(WithMasks(X, masks), y)
  2. or switch it on:    sklearn.set_config(enable_metadata_routing=True); search.fit(X, y, masks=masks)"""


def wr_scorer(explainer: Any = "input_gradient", **options: Any) -> Scorer:
    """`wr_score`, negated so that greater is better.

    Parameters
    ----------
    explainer : str or Explainer, default="input_gradient"
    **options
        Further keywords for `wr_score`.

    Returns
    -------
    scorer : callable
        For `scoring=` in a search. It gets its masks from `WithMasks`, or by metadata routing.

    Examples
    --------
    >>> import numpy as np, torch
    >>> model = torch.nn.Linear(2, 2, bias=False)
    >>> model.weight.data = torch.tensor([[-1.0, 0], [1, 0]])  # it reads the first column alone
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> wr_scorer("saliency")(model, X, masks=[[1, 0]])
    -1.0
    """
    explainer = with_map(explainer)
    return Scorer(f"neg_wr_{explainer.name}", wr_score, -1, explainer=explainer, **options)


def reliance_scorer(kind: str = "prediction", **options: Any) -> Scorer:
    """`reliance_score`, negated so that greater is better.

    Parameters
    ----------
    kind : {"prediction", "probability"}, default="prediction"
    **options
        Further keywords for `reliance_score`.

    Returns
    -------
    scorer : callable
        For `scoring=` in a search. It gets its masks from `WithMasks`, or by metadata routing.

    Examples
    --------
    >>> import numpy as np, torch
    >>> model = torch.nn.Linear(2, 2, bias=False)
    >>> model.weight.data = torch.tensor([[-1.0, 0], [1, 0]])  # it reads the first column alone
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> reliance_scorer()(model, X, masks=[[1, 0]]) < -0.4
    True
    """
    return Scorer("neg_reliance", reliance_score, -1, kind=kind, **options)


def counterfactual_scorer(scoring: Any = None, **options: Any) -> Scorer:
    """`counterfactual_score`. It selects λ when all the data at hand is confounded.

    Parameters
    ----------
    scoring : str or callable, default=None
        As in `counterfactual_score`.
    **options
        Further keywords for `counterfactual_score`.

    Returns
    -------
    scorer : callable
        For `scoring=` in a search. It gets its masks from `WithMasks`, or by metadata routing.

    Examples
    --------
    >>> import numpy as np, torch
    >>> model = torch.nn.Linear(2, 2, bias=False)
    >>> model.weight.data = torch.tensor([[-1.0, 0], [1, 0]])  # it reads the first column alone
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> y = (X[:, 0] > 0).astype(int)
    >>> counterfactual_scorer("f1")(model, X, y, masks=[[0, 1]])
    1.0
    """
    if scoring is None:
        return Scorer("counterfactual_accuracy", counterfactual_score, 1, **options)
    name = f"counterfactual_{scoring if isinstance(scoring, str) else 'score'}"
    return Scorer(name, counterfactual_score, 1, scoring=as_scorer(scoring), **options)


class Scorer:
    """A measure with scikit-learn's signature `(estimator, X, y)`."""

    def __init__(self, name: str, measure: Callable[..., float], sign: int, **options: Any) -> None:
        inspect.signature(measure).bind_partial(**options)
        self.__name__, self.measure, self.sign, self.options = name, measure, sign, options

    def __call__(self, estimator: Any, X: Any, y: Any = None, masks: Any = None, reward_masks: Any = None) -> Any:
        given = {"y": y, "masks": masks, "reward_masks": reward_masks}
        taken = inspect.signature(self.measure).parameters
        options = self.options | {name: value for name, value in given.items() if name in taken and value is not None}
        try:
            return self.sign * self.measure(estimator, X, **options)
        except Exception as error:
            problem = ValueError(_HOW_TO_PASS_MASKS) if isinstance(error, MissingMasksError) else error
            if is_scoring_a_fold():
                return _NoScore(problem)
            raise problem from None

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=self.__name__)
        for kind in KINDS:
            request.score.add_request(param=kind, alias=True)
        return request

    def _accept_sample_weight(self) -> bool:
        """Multi-metric searches ask every scorer this."""
        return False

    def __repr__(self) -> str:
        return f"Scorer({self.__name__})"


class _NoScore:
    """Stops a search with an error's message.

    scikit-learn turns a scorer's exception into NaN for every candidate, and refits the first. But it refuses
    a score that is not a number, and prints it.
    """

    def __init__(self, error: Exception) -> None:
        self.error = error

    def __repr__(self) -> str:
        return f"this error:\n\n{self.error}\n\n"
