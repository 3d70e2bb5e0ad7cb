"""The forward pass that explanations share."""

from .layout import Layout, normalise
from .network import Network, Traits, evaluating, uncompiled
from .probe import Needs, Probe
from .replay import Conditions

__all__ = ["Conditions", "Layout", "Needs", "Network", "Probe", "Traits", "evaluating", "normalise", "uncompiled"]
