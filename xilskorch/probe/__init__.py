"""The forward pass that explanations share."""

from ..data.task import at_class
from .arithmetic import divide, normalise, row_axes, row_mean
from .features import Features
from .inspection import inspect_module
from .kernel_trial import with_fast_kernels
from .layout import Layout
from .needs import Needs
from .network import Network
from .probe import Probe
from .replay import Conditions
from .sweeping import gradients_over, in_passes, logits_over, sweep
from .tape import Operation, Rules
from .tokenizing import tokenizer_for
from .traits import Traits
from .transformer import Transformer

__all__ = [
    "Conditions",
    "Features",
    "Layout",
    "Needs",
    "Network",
    "Operation",
    "Probe",
    "Rules",
    "Traits",
    "Transformer",
    "at_class",
    "divide",
    "gradients_over",
    "in_passes",
    "inspect_module",
    "logits_over",
    "normalise",
    "row_axes",
    "row_mean",
    "sweep",
    "tokenizer_for",
    "with_fast_kernels",
]
