"""A feedback file as users open it."""

from typing import Any

from ..data.with_masks import WithMasks
from .feedback_file import FeedbackFile
from .marking import Marking


class Feedback(FeedbackFile):
    """The marks in a feedback file, as `xilskorch annotate` and `FeedbackLoop` write it.

    Parameters
    ----------
    path : str, path or None, default=None
        The file, which is made with the first mark. Without a path, the marks stay in memory.

    Examples
    --------
    >>> marked = Feedback("surfaces.feedback.jsonl").on(X)  # doctest: +SKIP
    >>> net.fit(marked, y)  # doctest: +SKIP
    """

    def on(self, X: Any, masks: Any = None, reward_masks: Any = None) -> WithMasks:
        """X with the marks that belong to its rows, laid over any masks that are given.

        Parameters
        ----------
        X : any X of `XILClassifier`, with N rows
        masks, reward_masks : array of shape (N, ...) or (1, ...), dict or rule, default=None
            As in `XILClassifier.fit`.

        Returns
        -------
        rows : WithMasks
            `fit` takes it as X. Its `masks` and `reward_masks` have an entry for each row, or are None.
        """
        return WithMasks(X, *Marking(self, X).over(masks, reward_masks))
