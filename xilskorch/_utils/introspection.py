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
from collections.abc import Iterator
from itertools import islice

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from .modules import unwrapped

_SPLITTERS = "sklearn.model_selection", "sklearn.calibration", "sklearn.ensemble"
_FRAMES_FROM_SEARCH_TO_SCORER = 6


def is_inside_a_split() -> bool:
    """Whether scikit-learn has drawn the rows of this call from a larger X."""
    return any(caller.startswith(_SPLITTERS) for caller in _calling_modules())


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
