"""A mark means "this thing", wherever it turns up. Here the marks of a few images or series reach all the others."""

from .masks import check_spread, spread_masks, spreader_for
from .spreader import Spread, Spreader

__all__ = ["Spread", "Spreader", "check_spread", "spread_masks", "spreader_for"]
