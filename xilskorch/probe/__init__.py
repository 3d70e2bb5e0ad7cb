"""The forward pass that explanations share."""

from .layout import Layout, normalise
from .network import Network, Traits, evaluating, uncompiled
from .probe import Needs, Probe
from .replay import Conditions
from .sweeping import sweep
from .tuning import tuned

__all__ = [
    "Conditions",
    "Layout",
    "Needs",
    "Network",
    "Probe",
    "Traits",
    "evaluating",
    "normalise",
    "sweep",
    "tuned",
    "uncompiled",
]
