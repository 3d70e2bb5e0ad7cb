"""Finding shortcuts without masks."""

from .scanning import scan
from .suspects import Suspect, Suspects

__all__ = ["Suspect", "Suspects", "scan"]
