"""Parameters as JSON. Classes are written by name, and are looked up only in a fixed table."""

import inspect
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from ..augment import AUGMENTATIONS
from ..callbacks import OneCycle
from ..explainers import EXPLAINERS
from ..methods import METHODS, Penalty, Reward

_OURS: tuple[type, ...] = *METHODS.values(), *EXPLAINERS.values(), *AUGMENTATIONS.values(), Penalty, Reward, OneCycle
_TORCH = (value for home in (torch.optim, torch.nn.modules.loss) for value in vars(home).values())
_OBJECTS = {cls.__name__: cls for cls in _OURS}
_CLASSES = {
    cls.__name__: cls
    for cls in _TORCH
    if isinstance(cls, type) and issubclass(cls, torch.optim.Optimizer | torch.nn.modules.loss._Loss)
}


class NotStorable(TypeError):
    """A value that only a pickle could hold."""


def encode(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [*map(encode, value)]
    if isinstance(value, tuple):
        return {"tuple": [*map(encode, value)]}
    if isinstance(value, Mapping):
        return {"dict": [[encode(key), encode(entry)] for key, entry in value.items()]}
    if isinstance(value, np.ndarray):
        entries = value.astype(np.int64) if value.dtype.kind in "mM" else value  # dates
        return {"array": encode(entries.tolist()), "dtype": value.dtype.str}
    if isinstance(value, torch.Tensor):
        return {"tensor": encode(value.detach().cpu().numpy())}
    if isinstance(value, type) and value in _CLASSES.values():
        return {"class": value.__name__}
    if type(value) in _OURS:
        options = {name: getattr(value, name) for name in inspect.signature(type(value)).parameters}
        return {"object": type(value).__name__, "options": encode(options)}
    raise NotStorable(f"{value!r} cannot be saved without a pickle.")


def decode(stored: Any) -> Any:
    match stored:
        case list():
            return [*map(decode, stored)]
        case {"float": text}:
            return float(text)
        case {"tuple": entries}:
            return tuple(decode(entries))
        case {"dict": pairs}:
            return dict(decode(pairs))
        case {"array": entries, "dtype": dtype}:
            return np.array(decode(entries), dtype)
        case {"tensor": array}:
            return torch.from_numpy(decode(array))
        case {"class": name}:
            return _CLASSES[name]
        case {"object": name, "options": options}:
            return _OBJECTS[name](**decode(options))
    return stored
