"""A feedback file as users open it."""

from typing import Any

from ..data.with_masks import WithMasks
from .feedback_file import FeedbackFile
from .marking import Marking


class Feedback(FeedbackFile):
    """The marks in a feedback file, as `xilskorch annotate` and `FeedbackLoop` write it."""

    def on(self, X: Any, masks: Any = None, reward_masks: Any = None) -> WithMasks:
        """X with the marks that belong to its rows, laid over any masks that are given. `fit` takes it as X."""
        return WithMasks(X, *Marking(self, X).over(masks, reward_masks))
