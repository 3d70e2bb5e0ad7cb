"""Long work stops now and then, so that the feedback page's server can answer other requests."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from torch import Tensor
from torch.autograd.graph import saved_tensors_hooks
from torch.nn.modules.module import register_module_forward_pre_hook

ON_PAUSE: ContextVar[Callable[[], None]] = ContextVar("on_pause", default=lambda: None)


def pause() -> None:
    ON_PAUSE.get()()


@contextmanager
def pausing_between_layers() -> Iterator[None]:
    """For training, one step of which may take seconds. No other work may use the module that is being trained."""

    def read_in_backward(saved: Tensor) -> Tensor:
        pause()
        return saved

    with register_module_forward_pre_hook(lambda *_: pause()), saved_tensors_hooks(Tensor.detach, read_in_backward):
        yield
