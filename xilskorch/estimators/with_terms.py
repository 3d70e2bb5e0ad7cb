"""The estimators' core: skorch's training loop with the explanation terms in its loss."""

import os
import warnings
from collections.abc import Mapping, Sized
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from skorch.callbacks import LRScheduler
from torch import Tensor

from .. import storage
from .._utils.modules import total_norm, unwrapped
from ..callbacks import OneCycle
from ..data.batch import Batch
from ..data.fingerprints import fingerprints
from ..data.loaders import as_dataset
from ..data.rows import Rows
from ..data.with_masks import WithMasks
from ..evaluation.explaining import explain
from ..training.learning_rate import RATES
from ..training.losses import Losses
from ..training.precision import check_mixed_precision, gains_from_bfloat16
from ..training.prior import PriorTraining
from ..training.processes import Processes
from ..training.terms import is_auto, term_params, with_term_params
from .base import Estimator
from .fit_state import FitState
from .history import record_terms, summarise_epoch
from .rollback import forget
from .skorch_rows import TrainValid

_SHARED_PARAMS = (
    *("rescale", "feedback_batch_size", "spread", "modality", "channel_axis"),
    *("augment", "tokenizer", "random_state", "mixed_precision"),
)


class XILEstimator(Estimator):
    """What `XILClassifier` and `XILRegressor` share."""

    __metadata_request__fit: ClassVar = {"masks": True, "reward_masks": True, "xil": True, "sample_weight": True}
    __metadata_request__partial_fit: ClassVar = {**__metadata_request__fit, "classes": True}
    __metadata_request__score: ClassVar = {"sample_weight": True}

    fitted_attributes = (
        *Estimator.fitted_attributes,
        *("xil_", "spread_", "mixed_precision_", "trained_on_", "preprocessing_"),
    )
    preprocessing_: Any = None
    # What `module` was built with, if it is an instance by now.
    module_options_: Mapping[str, Any] = MappingProxyType({})
    left_out_: tuple[str, ...] = ()  # the parameters that the file of a loaded model could not hold
    trained_on_: np.ndarray | None = None  # the fingerprints of the training rows, which `save` leaves out
    fit_state_: FitState | None = None

    mixed_precision: Any

    def __init__(self, module: Any, *, xil: Any, **kwargs: Any) -> None:
        nested = _pop_term_params(kwargs)
        own = {name: kwargs.pop(name) for name in _SHARED_PARAMS}
        super().__init__(module, **kwargs)
        self.xil = with_term_params(xil, nested) if nested else xil
        for name, value in own.items():
            setattr(self, name, value)

    def fit(
        self,
        X: Any,
        y: Any = None,
        masks: Any = None,
        reward_masks: Any = None,
        xil: Any = None,
        sample_weight: Any = None,
        **fit_params: Any,
    ) -> Self:
        """Train from the start, or go on if `warm_start` is set.

        Parameters
        ----------
        X : array of shape (N, ...), DataFrame, dict, list of texts or of pairs, Dataset, DataLoader or WithMasks
        y : array of shape (N,) or (N, K), default=None
            The labels, or the numbers to predict. They may be left out if X is a Dataset that has them.
        masks, reward_masks : array of shape (N, ...) or (1, ...), dict or rule, default=None
            What must not matter, and what should. An array has X's shape, with or without the channel axis. A dict is
            `{row: mask}`, and a rule is `Columns`, `Words`, `Spans` or `Edits`. `ForLabels` lets them hold for some
            columns of y only.
        xil : "auto" or list, default=None
            It overrides the constructor's for this call.
        sample_weight : array of shape (N,), default=None
            How much each row counts in the prediction loss and in every term.
        **fit_params
            `epochs`, `groups` for `train_split`, and keywords for the module's `forward`.

        Returns
        -------
        self
        """
        if not self.warm_start:
            forget(self)
        return self.partial_fit(
            X, y, None, masks, reward_masks, xil, sample_weight, _routing_method="fit", **fit_params
        )

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        classes: Any = None,
        masks: Any = None,
        reward_masks: Any = None,
        xil: Any = None,
        sample_weight: Any = None,
        **fit_params: Any,
    ) -> Self:
        """Train for `max_epochs` more epochs. If that fails, the model is as it was before the call.

        Parameters
        ----------
        X, y, masks, reward_masks, xil, sample_weight, **fit_params
            As in `fit`.
        classes : array of shape (K,), default=None
            All labels in the order of the module's outputs, if the first y lacks some.

        Returns
        -------
        self
        """
        if self.left_out_:
            warnings.warn(
                f"This model was saved without its {', '.join(self.left_out_)}, and now trains with the defaults. "
                "Pass them to load to train as before.",
                stacklevel=2,
            )
        X, xil = as_dataset(X), self.xil if xil is None else xil
        feedback = {"masks": masks, "reward_masks": reward_masks}
        try:
            with self._fitting(X, y, feedback, sample_weight, classes, fit_params) as (parts, arguments):
                self._train(self._begin_fit(parts, xil, arguments), X, y, fit_params)
        finally:
            self.fit_state_ = None
        return self

    def get_rows(
        self, X: Any, y: Any = None, masks: Any = None, reward_masks: Any = None, training: bool = False
    ) -> Rows:
        """A model that a spec trained takes a DataFrame with the columns of its file."""
        frame = X.X if isinstance(X, WithMasks) else X
        if isinstance(frame, pd.DataFrame) and hasattr(self.preprocessing_, "from_frame"):
            prepared = self.preprocessing_.from_frame(frame)
            X = WithMasks(prepared, X.masks, X.reward_masks) if isinstance(X, WithMasks) else prepared
        return super().get_rows(X, y, masks, reward_masks, training)

    def explain(self, X: Any, explainer: Any = "input_gradient", target: Any = None) -> Any:
        """One map per row, for the predicted class or the label `target`. See `xilskorch.explain`."""
        return explain(self, X, explainer, target)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one safetensors file, with no pickle in it."""
        storage.save(self, Path(path))

    @classmethod
    def load(cls, path: str | os.PathLike[str], module: Any = None, **params: Any) -> Self:
        """Read a model that `save` wrote, onto the CPU. Nothing is unpickled, and no name in the file is imported.

        Bundled and Hugging Face modules are rebuilt. Any other needs its class or an instance as `module`.
        `params` replace the saved parameters.
        """
        return storage.load(cls, Path(path), module, params)

    def get_params(self, deep: bool = True, **kwargs: Any) -> dict[str, Any]:
        params = super().get_params(deep=deep, **kwargs)
        with suppress(TypeError, ValueError):  # as in scikit-learn, a bad value is reported by fit
            params |= term_params(self.xil) if deep else {}
        return params

    def set_params(self, **params: Any) -> Self:
        nested = _pop_term_params(params)
        if nested:
            params["xil"] = with_term_params(params.get("xil", self.xil), nested)
        super().set_params(**params)
        if self.left_out_:
            self.left_out_ = tuple(name for name in self.left_out_ if name not in params)
        if "xil" in params and self.fit_state_:  # a callback changes the terms in mid-fit
            self.fit_state_.set_terms(self.xil)
            self.xil_ = self.fit_state_.terms_as_given()
        return self

    def _begin_fit(self, parts: TrainValid, xil: Any, arguments: dict[str, Any]) -> TrainValid:
        """Choose the rate and set up the terms. It returns the rows with the masks that the terms read."""
        train, valid = parts
        check_mixed_precision(self.mixed_precision)
        self.mixed_precision_ = not is_auto(self.mixed_precision) and bool(self.mixed_precision)
        task = self.task.only_for(train.masks_hold_for).with_criterion(unwrapped(self._criterion))
        network = self._network(arguments=arguments, task=task)
        prior = PriorTraining(network, train)
        self._choose_rate(prior, Processes(network.parallel))
        self.fit_state_ = fit = FitState(self, xil, train, prior, self._batch_size(train, "iterator_train"))
        fit.report_blank_masks(is_first_fit=not self.history)
        fit.refuse_whole_masks()
        # Plain training stays equal to skorch's, and the paper's way of training stays exact.
        if is_auto(self.mixed_precision) and fit.methods and fit.sampler.is_auto:
            self.mixed_precision_ = fit.processes.agree(gains_from_bfloat16(prior))
        self.xil_, self.spread_ = fit.terms_as_given(), fit.spread
        return TrainValid(fit.rows, valid.with_outside_masked() if valid and is_auto(xil) else valid)

    def fit_loop(self, X: Any, y: Any = None, epochs: int | None = None, **fit_params: Any) -> Self:
        has_lowered_rate = self.lr == "auto" and getattr(self, "lr_", RATES[0]) < RATES[0]
        self.planned_epochs_ = n_epochs = self.max_epochs if epochs is None else epochs  # callbacks are not told
        if self.fit_state_ and has_lowered_rate and n_epochs:
            batches = self.get_iterator(self.fit_state_.rows, training=True)
            has_scheduler = any(isinstance(callback, LRScheduler | OneCycle) for _, callback in self.callbacks_)
            n_steps = n_epochs * len(batches) if isinstance(batches, Sized) and not has_scheduler else None
            self.fit_state_.protect_learning(n_steps, last_epoch=len(self.history) + n_epochs)
        return super().fit_loop(X, y, epochs, **fit_params)

    def run_single_epoch(self, iterator: Any, training: bool, *args: Any, **kwargs: Any) -> None:
        super().run_single_epoch(iterator, training, *args, **kwargs)
        fit = self.fit_state_
        if training and fit:  # before validation, so that the last scores are those of the final module
            fit.processes.share_buffers(fit.network.eager)
            if fit.retreat and len(self.history) == fit.retreat.last_epoch:
                fit.retreat.settle()

    def train_step(self, batch: Any, **fit_params: Any) -> dict[str, Tensor]:
        fit, x = self.fit_state_, batch[0]
        if fit and fit.first_epoch is not None and isinstance(x, Batch):
            fit.first_epoch.append(fingerprints(x))
        with fit.pace.step(self.optimizer_) if fit and fit.pace and self.lr == "auto" else nullcontext():
            return super().train_step(batch, **fit_params)

    def infer(self, x: Any, **fit_params: Any) -> Tensor:
        """The logits `(N, K)` of a batch. In a fit, the same pass serves the terms."""
        fit = self.fit_state_
        if not (fit and isinstance(x, Batch) and x.target is not None):
            return super().infer(x, **fit_params)
        network = self._network(x, fit_params, fit.network.task)
        step = fit.loss.run(fit.terms, network, x, is_training=torch.is_grad_enabled())
        fit.step = x, step
        return step.logits

    def get_loss(self, y_pred: Tensor, y_true: Any, X: Any = None, training: bool = False) -> Tensor:
        """L_pred + Σ λ_i L_i, for the batch X that `infer` has just run."""
        fit = self.fit_state_
        if fit is None or fit.step is None or fit.step[0] is not X:
            return super().get_loss(y_pred, y_true, X=X, training=training)
        step, fit.step = fit.step[1], None
        prediction = self._prediction_loss(y_pred, y_true, X, of_rows=step.unchanged)  # the others count in `ce`
        losses = fit.loss.add_terms(fit.terms, prediction, step, fit.processes)
        if fit.unread is None:
            record_terms(self.history, losses.read().terms, training)
        else:
            fit.unread.append(losses)
        return losses.total if training else losses.total.detach()

    def evaluation_step(self, batch: Any, training: bool = False) -> Tensor:
        x, y = batch  # a scoring callback may predict on rows that have targets, which needs no probe
        return super().evaluation_step((replace(x, target=None) if isinstance(x, Batch) else x, y), training)

    def train_step_single(self, batch: Any, **fit_params: Any) -> dict[str, Tensor]:
        """The step waits for the device once, after the backward pass and before the weights change."""
        (x, y), fit = batch, self.fit_state_
        if not (fit and isinstance(x, Batch)):
            return super().train_step_single(batch, **fit_params)
        self._set_training(True)
        fit.unread = unread = list[Losses]()
        logits = self.infer(x, **fit_params)
        loss = self.get_loss(logits, y, X=x, training=True).reshape(())
        fit.unread = None

        norms = []
        if fit.methods and not fit.terms.share_one_pass:
            # Naming the parameters spares the gradient in the input, and the graph that leads only there.
            parameters = [parameter for _, parameter in self.get_all_learnable_params() if parameter.requires_grad]
            loss.backward(inputs=parameters)
            norms = [total_norm([p.grad for p in parameters if p.grad is not None]).to(loss)]
        else:
            loss.backward()
        terms, fetched = (unread[0] if unread else Losses(loss)).read(loss, *norms)
        if not fetched[1:].isfinite().all():
            names = " + ".join(fit.methods)
            raise FloatingPointError(f"Training stopped because the gradient of {names} is not finite. Lower λ.")
        record_terms(self.history, terms, training=True)
        return {"loss": fetched[0], "y_pred": logits.detach()}

    def on_epoch_end(self, net: Any, **kwargs: Any) -> None:
        fit = self.fit_state_
        if fit is None:
            return
        seen = fit.end_first_epoch()
        if seen is not None:
            self.trained_on_ = seen if self.trained_on_ is None else np.union1d(self.trained_on_, seen)
        self.xil_ = fit.terms_as_given()
        summarise_epoch(self.history, fit.methods, fit.processes)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"fit_state_": None}  # a checkpoint must not hold the data


def _pop_term_params(params: dict[str, Any]) -> dict[str, Any]:
    return {key: params.pop(key) for key in list(params) if key.startswith("xil__")}
