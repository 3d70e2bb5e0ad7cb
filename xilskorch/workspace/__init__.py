"""A spec's rows, feedback, models and suspects, as `xilskorch scan` and `xilskorch annotate` share them."""

from .inquiry import Inquiry
from .workspace import Workspace

__all__ = ["Inquiry", "Workspace"]
