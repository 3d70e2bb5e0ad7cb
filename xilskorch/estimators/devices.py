"""device="auto" for a skorch net."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from skorch import NeuralNet

from .._utils.devices import resolve_device


class OnAnyDevice(NeuralNet):
    """The parameter stays "auto", so that a clone or a pickle chooses anew wherever it runs."""

    device: Any

    def initialize(self) -> Self:
        with self._resolved():
            return super().initialize()

    def set_params(self, **params: Any) -> Self:
        self.device = params.pop("device", self.device)
        with self._resolved():
            return super().set_params(**params)

    def load_params(self, *args: Any, **kwargs: Any) -> None:
        with self._resolved():
            super().load_params(*args, **kwargs)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"device": resolve_device(state["device"])})
        if state["device"] == "auto":
            self.device = "auto"

    @contextmanager
    def _resolved(self) -> Iterator[None]:
        given, self.device = self.device, resolve_device(self.device)
        try:
            yield
        finally:
            if given == "auto":
                self.device = given
