"""The estimator: skorch's training loop with the explanation terms in its loss."""

import os
import warnings
from collections.abc import Mapping, Sized
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Any, ClassVar, Self

import numpy as np
import torch
from skorch.callbacks import LRScheduler
from torch import Tensor, nn

from .. import storage
from ..callbacks import OneCycle
from ..data.batch import Batch
from ..data.fingerprints import distinctive, fingerprints
from ..data.rows import Rows
from ..evaluation.explaining import explain
from ..training.completing import with_feedback_for
from ..training.learning_rate import RATES, does_task
from ..training.losses import Losses
from ..training.objective import Objective
from ..training.pacing import Pace, Retreat, peak_for
from ..training.terms import is_auto, term_params, with_term_params
from .base import Estimator, TrainValid


class XILClassifier(Estimator):
    """A skorch classifier whose loss is L_pred + Σ λ_i L_i, with terms L_i that act on feedback masks.

    Parameters
    ----------
    module : nn.Module class or instance
        An instance is copied, and training starts from its weights. It may return logits, log-probabilities,
        probabilities, one logit for two classes, or an object with `.logits`.
    xil : "auto" or list
        Terms `(method, λ)` or bare methods, whose λ is "auto". A method is a name, a `Method` or an explainer.
        `[]` is plain training, and "auto" the recommended combination for the feedback that is given.
    feedback_batch_size : "auto", "all" or int
        The rows that the terms see in a step: the annotated rows of the batch ("all"), or that many annotated
        rows from the whole training set. "auto" draws a few of any rows, and lends masks to those without.
    spread : "auto", False or str
        When only some images or series have marks, the others get the marks that their appearance suggests, if that
        foretells held-out marks well. Otherwise, and with False, they borrow marks. The name of a Hugging Face vision
        model takes the features from that model. It applies with `feedback_batch_size="auto"` only.
    modality : {"auto", "table", "series", "image", "volume", "text"}
        What the rows are. By default that follows from their shape, and from what the module does with them.
    channel_axis : {"auto", 1, -1, None}
        The axis of X that holds the channels of series and images, or None if it has none.
    class_weight : dict, "balanced" or None
        As in scikit-learn.
    augment : callable, "crop", "flip", a list of those, or None
        `(x, masks) -> (x, masks)` for training batches, so that a crop or a flip moves the masks too.
    tokenizer : Hugging Face tokenizer, its name, or None
        With it, X may be strings. They are padded per batch and explained by word.
    random_state : int, RandomState or None
        Seeds initialisation, shuffling, dropout and refills, and leaves the global generators as they were.
    mixed_precision : bool
        Whether training steps run under bfloat16 autocast. Weights, predictions and explanations keep their precision.
    lr : "auto" or float
        "auto" is 1e-3, or less if a step that large would damage a pretrained module, whose rate then also rises and
        falls over the fit. `lr_` holds the choice.
    **kwargs
        skorch's parameters. The defaults that differ are cross-entropy on logits, Adam, shuffling and no
        validation split. `device` may be "auto".

    Attributes
    ----------
    module_ : nn.Module
        The trained module, in evaluation mode and free of hooks.
    xil_ : list of (method, λ)
        The terms in effect. `history` has a column with each one's value before λ.
    spread_ : dict
        For each kind of mask that only some rows had, a `Spread` that says what was done with it.
    preprocessing_ : object or None
        For a model that a spec trained, the steps from files to X. Its `read(paths)` gives X and the rows' names.

    Examples
    --------
    >>> from xilskorch.datasets import load_decoy_digits
    >>> from xilskorch.models import ConvNet
    >>> train, test = load_decoy_digits()
    >>> net = XILClassifier(ConvNet, verbose=0, random_state=0)
    >>> net.fit(train.X, train.y, masks=train.masks).score(test.X, test.y) > 0.9
    True
    """

    __metadata_request__fit: ClassVar = {"masks": True, "reward_masks": True, "xil": True}
    __metadata_request__partial_fit: ClassVar = {**__metadata_request__fit, "classes": True}

    fitted_attributes = (*Estimator.fitted_attributes, "xil_", "spread_", "trained_on_", "preprocessing_")
    preprocessing_: Any = None
    # What `module` was built with, if it is an instance by now.
    module_options_: Mapping[str, Any] = MappingProxyType({})
    left_out_: tuple[str, ...] = ()  # the parameters that the file of a loaded model could not hold
    trained_on_: np.ndarray | None = None  # the fingerprints of the training rows, which `save` leaves out
    first_epoch_: list[np.ndarray] | None = None  # those of this fit so far, while it is in its first epoch
    augment: Any = None
    spread: str | bool = "auto"
    # These last for one fit.
    objective_: Objective | None = None  # it holds the training data
    override_: Any = None  # fit's own `xil`
    pace_: Pace | None = None
    retreat_: Retreat | None = None

    def __init__(
        self,
        module: Any,
        *,
        xil: Any = "auto",
        feedback_batch_size: int | str = "auto",
        spread: str | bool = "auto",
        modality: str = "auto",
        channel_axis: int | str | None = "auto",
        class_weight: Mapping[Any, float] | str | None = None,
        augment: Any = None,
        tokenizer: Any = None,
        random_state: Any = None,
        mixed_precision: bool = False,
        criterion: Any = nn.CrossEntropyLoss,
        optimizer: Any = torch.optim.Adam,
        lr: float | str = "auto",
        train_split: Any = None,
        **kwargs: Any,
    ) -> None:
        nested = _pop_term_params(kwargs)
        super().__init__(module, criterion=criterion, optimizer=optimizer, lr=lr, train_split=train_split, **kwargs)
        self.xil = with_term_params(xil, nested) if nested else xil
        self.feedback_batch_size = feedback_batch_size
        self.spread = spread
        self.modality = modality
        self.channel_axis = channel_axis
        self.class_weight = class_weight
        self.augment = augment
        self.tokenizer = tokenizer
        self.random_state = random_state
        self.mixed_precision = mixed_precision

    def fit(
        self, X: Any, y: Any = None, masks: Any = None, reward_masks: Any = None, xil: Any = None, **fit_params: Any
    ) -> Self:
        """Train from the start, or go on if `warm_start` is set.

        `masks` marks what must not matter, and `reward_masks` what should. Each has a row axis of length N or
        1, then X's shape with or without the channel axis. `xil` overrides the constructor's for this call.
        """
        if not self.warm_start:
            self._forget()
        return self.partial_fit(X, y, None, masks, reward_masks, xil, _routing_method="fit", **fit_params)

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        classes: Any = None,
        masks: Any = None,
        reward_masks: Any = None,
        xil: Any = None,
        **fit_params: Any,
    ) -> Self:
        """Train for `max_epochs` more epochs. If that fails, the model is as it was before the call."""
        if self.left_out_:
            warnings.warn(
                f"This model was saved without its {', '.join(self.left_out_)}, and now trains with the defaults. "
                "Pass them to load to train as before.",
                stacklevel=2,
            )
        self.override_, self.first_epoch_ = xil, []
        try:
            self._fit_rows(X, y, {"masks": masks, "reward_masks": reward_masks}, classes, **fit_params)
        finally:
            self.objective_ = self.override_ = self.first_epoch_ = self.pace_ = self.retreat_ = None
        return self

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
        if nested := _pop_term_params(params):
            params["xil"] = with_term_params(params.get("xil", self.xil), nested)
        super().set_params(**params)
        if self.left_out_:
            self.left_out_ = tuple(name for name in self.left_out_ if name not in params)
        if "xil" in params and self.objective_:  # a callback changes the terms in mid-fit
            self.objective_.set_terms(self.xil)
            self.xil_ = self.objective_.as_given()
        return self

    def _begin_training(self, parts: TrainValid, arguments: dict[str, Any]) -> TrainValid:
        train, valid = super()._begin_training(parts, arguments)
        # One draw whatever the terms, so that they never shift the stream that shuffles and drops out.
        rng = np.random.default_rng(int(torch.randint(2**31, ())))
        xil = self.xil if self.override_ is None else self.override_
        train, self.spread_ = with_feedback_for(
            xil, train, self.feedback_batch_size, self.spread, self.traits_.modality
        )
        self.objective_ = Objective(
            xil,
            self._network(arguments=arguments),
            train,
            feedback_batch_size=self.feedback_batch_size,
            batch_size=self._batch_size(train, "iterator_train"),
            rng=rng,
            class_weight=self.class_weight_,
            augment=self.augment,
        )
        for kind in self.objective_.lacking:
            self._report_blank(kind, train)
        self.xil_ = self.objective_.as_given()
        return TrainValid(train, valid.with_outside_masked() if valid and is_auto(xil) else valid)

    def _report_blank(self, kind: str, train: Rows) -> None:
        """A later part of a stream may have no marks, so that is only a warning."""
        if train.tokenizer is None:
            cause = f"The {kind} are zero in all {len(train)} training rows"
        else:
            cause = f"In all {len(train)} training texts, the {kind} are zero or lie past where the text is truncated"
        message = f"{cause}, so they would teach nothing. Mark what the model reads, or pass xil=[] for plain training."
        if not self.history:
            raise ValueError(message)
        warnings.warn(message, stacklevel=2)

    def fit_loop(self, X: Any, y: Any = None, epochs: int | None = None, **fit_params: Any) -> Self:
        is_pretrained = self.lr == "auto" and getattr(self, "lr_", RATES[0]) < RATES[0]
        n_epochs = self.max_epochs if epochs is None else epochs
        if self.objective_ and is_pretrained and n_epochs:
            self._protect_learning(self.objective_, n_epochs)
        return super().fit_loop(X, y, epochs, **fit_params)

    def _protect_learning(self, objective: Objective, n_epochs: int) -> None:
        network, rows = objective.network, objective.refiller.rows
        is_revision, batches = does_task(network, rows), self.get_iterator(rows, training=True)
        has_scheduler = any(isinstance(callback, LRScheduler | OneCycle) for _, callback in self.callbacks_)
        if isinstance(batches, Sized) and not has_scheduler:
            self.pace_ = Pace(n_epochs * len(batches), peak_for(network.eager, bool(objective.annotated), is_revision))
        if is_revision and "masks" in objective.annotated and objective.refiller.marks_backgrounds:
            self.retreat_ = Retreat(network, rows, last_epoch=len(self.history) + n_epochs)

    def run_single_epoch(self, iterator: Any, training: bool, *args: Any, **kwargs: Any) -> None:
        super().run_single_epoch(iterator, training, *args, **kwargs)
        if training and self.retreat_ and len(self.history) == self.retreat_.last_epoch:
            self.retreat_.settle()  # before validation, so that the last scores are those of the final module

    def train_step(self, batch: Any, **fit_params: Any) -> dict[str, Tensor]:
        with self.pace_.step(self.optimizer_) if self.pace_ and self.lr == "auto" else nullcontext():
            return super().train_step(batch, **fit_params)

    def infer(self, x: Any, **fit_params: Any) -> Tensor:
        """The logits `(N, K)` of a batch. In a fit, the same pass serves the terms."""
        if not (self.objective_ and isinstance(x, Batch) and x.target is not None):
            return super().infer(x, **fit_params)
        logits, x.probe = self.objective_.forward(self._network(x, fit_params), x)
        return logits

    def get_loss(self, y_pred: Tensor, y_true: Any, X: Any = None, training: bool = False) -> Tensor:
        """L_pred + Σ λ_i L_i."""
        loss = super().get_loss(y_pred, y_true, X=X, training=training)
        if self.objective_ is None or not isinstance(X, Batch):
            return loss
        probe, X.probe = X.probe, None
        losses = self.objective_.losses(loss, probe)
        if X.unread is None:
            self._record(losses.read().terms, "" if training else "valid_")
        else:
            X.unread.append(losses)
        return losses.total if training else losses.total.detach()

    def _record(self, terms: dict[str, float], prefix: str = "") -> None:
        for name, value in terms.items():
            # An optimizer such as LBFGS calls again, but train_loss is that of the first call.
            self.history[-1]["batches"][-1].setdefault(prefix + name, value)

    def evaluation_step(self, batch: Any, training: bool = False) -> Tensor:
        x, y = batch  # a scoring callback may predict on rows that have targets, which needs no probe
        return super().evaluation_step((replace(x, target=None) if isinstance(x, Batch) else x, y), training)

    def train_step_single(self, batch: Any, **fit_params: Any) -> dict[str, Tensor]:
        """The step waits for the device once, after the backward pass and before the weights change."""
        x, y = batch
        if not (self.objective_ and isinstance(x, Batch)):
            return super().train_step_single(batch, **fit_params)
        self._set_training(True)
        if self.first_epoch_ is not None:
            self.first_epoch_.append(fingerprints(x))
        x = replace(x, unread=(unread := list[Losses]()))
        logits = self.infer(x, **fit_params)
        loss = self.get_loss(logits, y, X=x, training=True).reshape(())
        norms = []
        if not self.objective_.terms:
            loss.backward()
        else:
            # Naming the parameters spares the gradient in the input, and the graph that leads only there.
            parameters = [parameter for _, parameter in self.get_all_learnable_params() if parameter.requires_grad]
            loss.backward(inputs=parameters)
            norms = [nn.utils.get_total_norm([p.grad for p in parameters if p.grad is not None]).to(loss)]
        terms, fetched = (unread[0] if unread else Losses(loss)).read(loss, *norms)
        if not fetched[1:].isfinite().all():
            names = " + ".join(self.objective_.terms)
            raise FloatingPointError(f"Training stopped because the gradient of {names} is not finite. Lower λ.")
        self._record(terms)
        return {"loss": fetched[0], "y_pred": logits.detach()}

    def on_epoch_end(self, net: Any, **kwargs: Any) -> None:
        """Give each term its column: the mean over the steps that had feedback."""
        if self.objective_ is None:
            return
        if self.first_epoch_:
            is_table = self.traits_.modality.kind == "table"
            seen = distinctive(np.concatenate(self.first_epoch_), is_table)
            self.trained_on_ = seen if self.trained_on_ is None else np.union1d(self.trained_on_, seen)
        self.first_epoch_ = None
        self.xil_ = self.objective_.as_given()
        for name in self.objective_.terms:
            for column, size in ((name, "train_batch_size"), (f"valid_{name}", "valid_batch_size")):
                steps = [(step[column], step[size]) for step in self.history[-1]["batches"] if column in step]
                if steps or column == name:
                    values, sizes = zip(*steps or [(0.0, 1)], strict=True)
                    self.history.record(column, float(np.average(values, weights=sizes)))

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"objective_": None, "retreat_": None}  # a checkpoint must not hold the data


def _pop_term_params(params: dict[str, Any]) -> dict[str, Any]:
    return {key: params.pop(key) for key in list(params) if key.startswith("xil__")}
