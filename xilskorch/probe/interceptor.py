"""Seeing the operations inside a `forward` that we may not change."""

from collections.abc import Callable, Mapping
from typing import Any

from torch.overrides import TorchFunctionMode

Handler = Callable[..., Any]
CONVOLUTIONS = ("conv1d", "conv2d", "conv3d")


class Interceptor(TorchFunctionMode):
    """Calls `handler(func, *args, **kwargs)` in place of each named operation.

    One name covers an operation's function, its functional form and its method.
    """

    def __init__(self, handlers: Mapping[str, Handler]) -> None:
        super().__init__()
        self.handlers = handlers

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        handler = self.handlers.get(getattr(func, "__name__", ""))
        return handler(func, *args, **kwargs or {}) if handler else func(*args, **kwargs or {})
