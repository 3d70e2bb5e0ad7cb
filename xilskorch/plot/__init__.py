"""Pictures of explanations. They show in a notebook."""

from .figures import Picture
from .pages import Page
from .runs import Panel, compare_runs
from .showing import show

__all__ = ["Page", "Panel", "Picture", "compare_runs", "show"]
