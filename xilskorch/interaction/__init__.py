"""The interactive loop, and the feedback that a person gives in it."""

from .feedback import Feedback
from .loop import FeedbackLoop, SimulatedUser, terms_for
from .marking import Marking
from .selection import STRATEGIES

__all__ = ["STRATEGIES", "Feedback", "FeedbackLoop", "Marking", "SimulatedUser", "terms_for"]
