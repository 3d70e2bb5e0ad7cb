"""The saved format: one safetensors file, with everything but the weights as JSON in its header."""

from .file import dumps, is_saved_model, load, save, saved_preprocessing, saved_task
from .weights import with_weights

__all__ = ["dumps", "is_saved_model", "load", "save", "saved_preprocessing", "saved_task", "with_weights"]
