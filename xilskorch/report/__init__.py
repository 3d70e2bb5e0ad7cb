"""A folder of results as a page, and as tables to publish."""

from .page import write_report
from .tables import for_terminal

__all__ = ["for_terminal", "write_report"]
