"""A fit that fails leaves the model that there was, or none."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from .._utils.modules import has_lazy_layers


@contextmanager
def all_or_nothing(net: Any) -> Iterator[None]:
    has_model = net.initialized_ and not has_lazy_layers(net.module_)
    snapshot = _Snapshot(net) if has_model else None
    try:
        yield
    except Exception:
        if snapshot is None:
            forget(net)
        else:
            snapshot.restore(net)
        raise
    finally:
        if net.initialized_:
            net.module_.eval().zero_grad()


def forget(net: Any) -> None:
    """Make an estimator unfitted."""
    for name in net.fitted_attributes:
        with suppress(AttributeError):
            delattr(net, name)
    net.initialized_, net.virtual_params_ = False, {}


class _Snapshot:
    def __init__(self, net: Any) -> None:
        self.attributes, self.n_epochs = dict(vars(net)), len(net.history)
        self.states = {name: copy.deepcopy(getattr(net, name).state_dict()) for name in ("module_", "optimizer_")}

    def restore(self, net: Any) -> None:
        vars(net).clear()
        vars(net).update(self.attributes)
        del net.history[self.n_epochs :]
        for name, state in self.states.items():
            getattr(net, name).load_state_dict(state)
