"""The estimator for numbers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch
from sklearn.utils import Tags
from skorch import NeuralNetRegressor
from torch import Tensor, nn

from .._utils.modules import unwrapped
from ..data.rows import Rows, labelled
from ..data.task import Regression, Task
from ..data.task.deciding import known_scale, require_task
from ..probe import Network
from ..training.losses import DISTANCES
from ..training.scaling import can_hold, find_head, in_units_of, knows_its_units, rescale, standardised_for, within_one
from ..training.terms import is_auto
from .outputs import task_with_names
from .with_terms import XILEstimator


class XILRegressor(XILEstimator, NeuralNetRegressor):
    """`XILClassifier`'s twin for numbers. y has one for each row, or a column for each of the module's outputs.

    Parameters
    ----------
    module : nn.Module class or instance
        An instance is copied, and training starts from its weights. It may return a tensor or an object with `.logits`.
    xil, rescale, feedback_batch_size, spread, modality, channel_axis
        As in `XILClassifier`.
    augment, tokenizer, random_state, mixed_precision, lr
        As in `XILClassifier`.
    scale_targets : "auto" or bool
        Whether training sees the targets with a mean of 0 and a standard deviation of 1. Predictions are in y's units
        either way. "auto" does so if the criterion is one of torch's four that measure a distance.
    **kwargs
        skorch's parameters. The defaults that differ are Adam, shuffling and no validation split.

    Attributes
    ----------
    module_ : nn.Module
        The trained module. It predicts y itself if it ends in a linear layer. Its attribute `target_scale_` is
        `(shift, scale)`, and a prediction is always `shift + scale · output`.
    xil_, spread_, preprocessing_
        As in `XILClassifier`.

    Examples
    --------
    >>> import numpy as np
    >>> from xilskorch.models import MLP
    >>> X = np.random.default_rng(0).normal(size=(400, 2))
    >>> prices = 250_000 + 40_000 * X[:, 0]
    >>> net = XILRegressor(MLP, verbose=0, random_state=0).fit(X, prices, masks=[[0, 1]])
    >>> net.score(X, prices) > 0.95
    True
    """

    task_: Regression
    head_: str | None = None  # during a fit, the name of the last layer if it can be rescaled
    fitted_attributes = (*XILEstimator.fitted_attributes, "head_")

    def __init__(
        self,
        module: Any,
        *,
        xil: Any = "auto",
        rescale: bool = False,
        feedback_batch_size: int | str = "auto",
        spread: str | bool = "auto",
        modality: str = "auto",
        channel_axis: int | str | None = "auto",
        scale_targets: bool | str = "auto",
        augment: Any = None,
        tokenizer: Any = None,
        random_state: Any = None,
        mixed_precision: bool | str = "auto",
        criterion: Any = nn.MSELoss,
        optimizer: Any = torch.optim.Adam,
        lr: float | str = "auto",
        train_split: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            module,
            xil=xil,
            rescale=rescale,
            feedback_batch_size=feedback_batch_size,
            spread=spread,
            modality=modality,
            channel_axis=channel_axis,
            augment=augment,
            tokenizer=tokenizer,
            random_state=random_state,
            mixed_precision=mixed_precision,
            criterion=criterion,
            optimizer=optimizer,
            lr=lr,
            train_split=train_split,
            **kwargs,
        )
        self.scale_targets = scale_targets

    @property
    def task(self) -> Task:
        return self.task_ if hasattr(self, "task_") else Regression(**known_scale(unwrapped(self.module_)))

    @property
    def predict_proba(self) -> Any:
        """scikit-learn takes an estimator that has this for a classifier."""
        raise AttributeError("XILRegressor has no predict_proba. Use predict.")

    def predict(self, X: Any) -> np.ndarray:
        """The numbers in y's units, as `(N,)` for one output and as `(N, K)` for several."""
        answers = self._answers(X).astype(float)
        return self.task.labels_for(answers) if answers.ndim == 2 else answers

    def _as_answers(self, logits: Tensor) -> Tensor:
        task = cast(Regression, self.task)
        if np.any(task.shift):  # y has more digits than the module's numbers
            return task.answers(logits.cpu().double())
        return super()._as_answers(logits)

    def _learn_task(self, network_for: Callable[[int], Network], rows: Rows, classes: Any) -> None:
        if classes is not None:
            raise TypeError("XILRegressor takes no classes. Leave them out.")
        if not (is_auto(self.scale_targets) or isinstance(self.scale_targets, bool)):
            raise ValueError(f"scale_targets must be 'auto', True or False, but got {self.scale_targets!r}.")
        require_task(unwrapped(self.module_), "regression")
        network = network_for(labelled(rows)[0].size if labelled(rows).ndim > 1 else 1)
        units = cast(Regression, task_with_names("regression", network, rows, self.task.classes))
        standardised, is_fitted = standardised_for(units, rows), hasattr(self, "task_")
        if is_fitted:  # the scale must not hang on a few later rows
            units = self.task_
            standardised = replace(standardised, scale=units.scale * units.spread)
        network = replace(network, task=units)
        self.task_ = in_units_of(units, standardised)
        if not self._scales_targets:
            return
        self.head_ = find_head(network, rows)
        wanted = within_one(standardised, rows) if self.head_ is None else standardised
        if not (is_fitted or knows_its_units(network, rows, wanted)):
            self.task_ = wanted
        elif self.head_ is not None:
            self._change_units(wanted)

    @property
    def _scales_targets(self) -> bool:
        if is_auto(self.scale_targets):
            return isinstance(unwrapped(self.criterion_), DISTANCES)
        return bool(self.scale_targets)

    def _finish_fit(self) -> None:
        self._return_to_y()
        self.head_ = None
        super()._finish_fit()

    def save_params(self, *args: Any, **kwargs: Any) -> None:
        with self._in_units_of_y():
            super().save_params(*args, **kwargs)

    def load_params(self, *args: Any, **kwargs: Any) -> None:
        with self._in_units_of_y():
            super().load_params(*args, **kwargs)

    @contextmanager
    def _in_units_of_y(self) -> Iterator[None]:
        """So that a checkpoint from the middle of a fit means the same after it."""
        in_training = self._return_to_y()
        try:
            yield
        finally:
            if in_training is not None:
                self._change_units(in_training)

    def _return_to_y(self) -> Regression | None:
        """Let the module predict y itself, if it can. It returns the units that it had then."""
        if self.head_ is None or not can_hold(self._head, self.task_):
            return None
        standardised = self.task_
        self._change_units(in_units_of(Regression(standardised.classes), standardised))
        return standardised

    def _change_units(self, new: Regression) -> None:
        rescale(self._head, self.task_, new)
        self.task_ = new

    @property
    def _head(self) -> Any:
        return unwrapped(self.module_).get_submodule(self.head_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
