"""A checkpoint's weights in a module."""

import copy
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from .._utils.extras import quiet_transformers
from ..models import SelfSizing

_WRAPPERS = "module.", "_orig_mod.", "model."


def with_weights(module: nn.Module, weights: Path | Mapping[str, Tensor]) -> nn.Module:
    """The module with a state dict, which may be in a safetensors or torch file, in that dict's precision."""
    state = dict(_read(weights) if isinstance(weights, Path) else weights)
    for prefix in _WRAPPERS:
        if state.keys() != module.state_dict().keys() and all(key.startswith(prefix) for key in state):
            state = {key.removeprefix(prefix): value for key, value in state.items()}
    if state.keys() != module.state_dict().keys() and hasattr(module, "from_pretrained"):
        state = _under_todays_names(module, state)
    if isinstance(module, SelfSizing) and "head.weight" in state:
        module.size_for(len(state["head.weight"]))
    try:
        module.load_state_dict(state)
    except RuntimeError as error:
        detail = " ".join(str(error).split())[:400]
        raise ValueError(f"The weights are not those of this {type(module).__name__}. {detail}") from None
    for name, parameter in module.named_parameters():
        if name in state and state[name].dtype != parameter.dtype:
            parameter.data = state[name].to(parameter.device)
    for name, buffer in module.named_buffers():
        if name in state and state[name].dtype != buffer.dtype:
            buffer.data = state[name].to(buffer.device)
    return module


def _under_todays_names(module: Any, state: dict[str, Tensor]) -> dict[str, Tensor]:
    """transformers renames weights from one release to the next, and knows the earlier names."""
    with quiet_transformers():
        loaded, report = type(module).from_pretrained(
            None,
            config=copy.deepcopy(module.config),
            state_dict=dict(state),
            dtype=next(value.dtype for value in state.values() if value.is_floating_point()),
            ignore_mismatched_sizes=True,
            output_loading_info=True,
            use_kernels=False,  # or it may fetch code
        )
    return state if any(report.values()) else loaded.state_dict()


def _read(path: Path) -> Mapping[str, Tensor]:
    """Tensors only: torch refuses any other object in a pickle."""
    try:
        state: Any = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
    except pickle.UnpicklingError, SafetensorError, RuntimeError, EOFError, LookupError:
        state = None
    if isinstance(state, Mapping):
        state = next((state[key] for key in ("state_dict", "model_state_dict", "model") if key in state), state)
    if not (isinstance(state, Mapping) and all(isinstance(value, Tensor) for value in state.values())):
        raise ValueError(
            f"{path} does not hold a state dict alone. Save it with torch.save(module.state_dict(), path)."
        )
    return state
