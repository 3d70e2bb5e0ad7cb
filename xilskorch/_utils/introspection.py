"""The three things that we can only learn by looking into the interpreter. Each guards against a silent wrong result.

- scikit-learn hands a dict of masks to every fold unchanged, and tells `fit` nothing of the split. Only the call stack
  shows that the dict's keys no longer stand for the rows that they were meant for.
- scikit-learn turns any `Exception` of a scorer into NaN and refits the first candidate, whereas a direct caller must
  get that exception. Only the call stack shows which of the two is calling.
- Frameworks such as Hugging Face's Trainer wrap a model in `DistributedDataParallel`, and the model keeps no trace of
  that. Passes that went round the wrapper would leave each process with weights of its own.
"""

import gc
import inspect
import traceback
import weakref
from collections.abc import Iterator, Mapping
from itertools import islice
from numbers import Integral

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from .modules import unwrapped

_SPLITTERS = "sklearn.model_selection", "sklearn.calibration", "sklearn.ensemble"
_FRAMES_FROM_SEARCH_TO_SCORER = 6


def is_passed_through_a_split(masks: object) -> bool:
    """Whether scikit-learn has drawn the rows of this call from a larger X, and was handed these masks or their like.

    Masks that a wrapper's own `fit` makes are for the rows that it was given.
    """
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_globals.get("__name__", "").startswith(_SPLITTERS):
            for name, value in frame.f_locals.items():
                if "params" in name or "kwargs" in name:
                    if _holds_dict_of_rows(value):
                        return True
                elif "estimator" in name and any(held is masks for held in getattr(value, "__dict__", {}).values()):
                    return True
    return False


def _holds_dict_of_rows(params: object, name: object = "") -> bool:
    if not isinstance(params, Mapping):
        return False
    if params and all(isinstance(key, Integral) for key in params):
        return not str(name).endswith("class_weight")
    return any(_holds_dict_of_rows(value, key) for key, value in params.items())


def is_scoring_a_fold() -> bool:
    return "sklearn.model_selection._validation" in islice(_calling_modules(), _FRAMES_FROM_SEARCH_TO_SCORER)


def running_wrapper() -> DistributedDataParallel | None:
    """The wrapper in whose `forward` this call takes place."""
    return DistributedDataParallel._get_active_ddp_module()


class WrapperFinder:
    """Finds the wrapper that someone else has put around a model. The search is slow, so its result is kept."""

    def __init__(self) -> None:
        self.found: weakref.ref[DistributedDataParallel] | None = None
        self.found_none = False

    def around(self, model: nn.Module) -> DistributedDataParallel | None:
        if self.found_none or not (torch.distributed.is_available() and torch.distributed.is_initialized()):
            return None
        wrapper = None if self.found is None else self.found()
        if wrapper is None:
            gc.collect()  # the wrapper of an earlier training may still lie around
            wrappers = (thing for thing in gc.get_objects() if issubclass(type(thing), DistributedDataParallel))
            wrapper = next((wrapper for wrapper in wrappers if unwrapped(wrapper) is model), None)
            self.found, self.found_none = None if wrapper is None else weakref.ref(wrapper), wrapper is None
        return wrapper

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A copy belongs to another model, and starts afresh."""
        return WrapperFinder, ()


def _calling_modules() -> Iterator[str]:
    return (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(inspect.currentframe()))
