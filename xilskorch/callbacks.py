"""Callbacks that skorch does not have."""

from collections.abc import Callable
from typing import Any

from skorch.callbacks import Callback
from torch.optim.lr_scheduler import OneCycleLR

_CYCLED = "lr", "momentum", "betas"


class OneCycle(Callback):
    """torch's one-cycle schedule over one fit, peaking at the estimator's `lr`. It counts the steps itself.

    It also cycles the momentum of an optimizer that has one. After the fit, both are as they were.

    Parameters
    ----------
    warm_up : float, default=0.25
        The share of the steps during which the rate rises.

    Examples
    --------
    >>> from xilskorch import XILClassifier, models
    >>> net = XILClassifier(models.ConvNet, lr=0.004, callbacks=[OneCycle()])
    """

    def __init__(self, warm_up: float = 0.25) -> None:
        self.warm_up = warm_up

    def on_train_begin(self, net: Any, **kwargs: Any) -> None:
        self.schedule_: OneCycleLR | None = None
        groups = net.optimizer_.param_groups
        self.settings_ = [{key: group[key] for key in _CYCLED if key in group} for group in groups]

    def on_epoch_begin(self, net: Any, dataset_train: Any = None, **kwargs: Any) -> None:
        if self.schedule_ is not None:
            return
        n_epochs = getattr(net, "planned_epochs_", net.max_epochs)
        steps = n_epochs * len(net.get_iterator(dataset_train, training=True))
        self.schedule_ = OneCycleLR(
            net.optimizer_,
            [settings["lr"] for settings in self.settings_],
            max(steps, 8),
            pct_start=self.warm_up,
            cycle_momentum=all(len(settings) > 1 for settings in self.settings_),
        )

    def on_batch_end(self, net: Any, training: bool = False, **kwargs: Any) -> None:
        if training and self.schedule_ and self.schedule_.last_epoch + 1 < self.schedule_.total_steps:
            self.schedule_.step()

    def on_train_end(self, net: Any, **kwargs: Any) -> None:
        self.schedule_ = None
        for group, settings in zip(net.optimizer_.param_groups, self.settings_, strict=True):
            group.update(settings)


class EachStep(Callback):
    """Calls a function after each training step."""

    def __init__(self, function: Callable[[], None]) -> None:
        self.function = function

    def on_batch_end(self, net: Any, training: bool = False, **kwargs: Any) -> None:
        if training:
            self.function()


def count_steps(net: Any, n_rows: int, epochs: int | None = None) -> int:
    return (epochs or net.max_epochs) * (1 if net.batch_size < 0 else -(-n_rows // net.batch_size))
