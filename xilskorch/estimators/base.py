"""A skorch net that behaves like scikit-learn's: any labels and data, seeds, and clean failures."""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral
from typing import Any, Self

import numpy as np
import skorch.dataset
import torch
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import validate_data
from skorch import NeuralNet
from skorch.callbacks import InputShapeSetter
from torch import Tensor

from .._utils.devices import to_device
from .._utils.memory import reusing_memory
from .._utils.modules import has_batch_norm, has_lazy_layers, to_full_precision, unwrapped, use_dense_gradients
from .._utils.randomness import child_seed, seeded
from ..data.batch import Batch
from ..data.labels import name_outputs
from ..data.loaders import as_dataset
from ..data.modality import StatedModality
from ..data.pairs import USUAL_PAIRS
from ..data.reading import as_rows
from ..data.rows import Rows, labelled
from ..data.task import Task
from ..data.task.deciding import note_task
from ..data.texts import Texts
from ..data.with_masks import WithMasks
from ..models import SelfSizing
from ..probe import Network, Traits, inspect_module, tokenizer_for, with_fast_kernels
from ..probe.inspection import check_outputs
from ..training.learning_rate import RATES, safe_rate
from ..training.losses import criterion_for, prediction_loss
from ..training.prior import PriorTraining
from ..training.processes import Processes
from .accelerated import device_of, spare_criterion, wait_for_lazy_layers, wrap_for_training
from .devices import OnAnyDevice
from .fit_params import forward_arguments
from .interrupts import noting_ctrl_c
from .rollback import all_or_nothing, forget
from .skorch_rows import SkorchRows, TrainValid


class Estimator(OnAnyDevice):
    """The part of the estimators that has nothing to do with explanations. A subclass supplies the task."""

    random_state: Any
    tokenizer: Any
    mixed_precision_ = False
    class_weight_: Tensor | None = None
    virtual_params_: dict[str, Any]
    passed_kernel_trial_ = False  # in the fit of a model that was saved
    fitted_attributes: tuple[str, ...] = (
        *("module_", "criterion_", "optimizer_", "traits_", "lr_", "classes_inferred_", "task_"),
        *("n_features_in_", "feature_names_in_", "input_key_", "pair_columns_", "passed_kernel_trial_"),
    )

    @property
    def task(self) -> Task:
        """What the model is for. Before a fit, that is what its module says."""
        raise NotImplementedError

    def _learn_task(self, network_for: Callable[[int], Network], rows: Rows, classes: Any) -> None:
        """Settle `task`. `network_for` inspects the module, which gets that many outputs if it sizes itself."""
        raise NotImplementedError

    def _weigh_labels(self, train: Rows) -> None:
        """Prepare the criterion for these training rows."""

    def _check_labels(self, y: Any) -> None:
        """Look at y as it was given."""

    def _finish_fit(self) -> None:
        note_task(unwrapped(self.module_), self.task)

    @property
    def _criterion(self) -> Any:
        return criterion_for(self.task, self.criterion_)

    # Initialising

    def initialize_module(self) -> Self:
        state = self.random_state
        is_plain = state is None or isinstance(state, Integral)
        self.seed_ = state if is_plain else int(check_random_state(state).randint(2**31))
        with seeded(self.seed_, device_of(self)):
            self.module_ = self._own_instance("module")
        wait_for_lazy_layers(self)
        for learned in ("traits_", "lr_"):
            self.__dict__.pop(learned, None)
        return self

    def initialize_criterion(self) -> Self:
        self.criterion_ = self._own_instance("criterion")
        spare_criterion(self)
        return self

    def _own_instance(self, name: str) -> Any:
        given = getattr(self, name)
        instance = self.initialized_instance(given, self.get_params_for(name))
        return copy.deepcopy(instance) if instance is given else instance

    def initialize_optimizer(self, *args: Any, **kwargs: Any) -> Self:
        if isinstance(self.lr, str) and self.lr != "auto":
            raise ValueError(f"lr must be 'auto' or a number, but got the string {self.lr!r}.")
        return super().initialize_optimizer(*args, **kwargs)

    def get_params_for_optimizer(self, prefix: str, named_parameters: Any) -> tuple[Any, dict[str, Any]]:
        args, kwargs = super().get_params_for_optimizer(prefix, named_parameters)
        if self.optimizer in (torch.optim.Adam, torch.optim.AdamW) and _can_fuse(args[0], kwargs):
            kwargs = kwargs | {"fused": True}
        if kwargs["lr"] != "auto":
            return args, kwargs
        groups = [group | {"auto_lr": "lr" not in group} for group in args[0]]
        return (groups,), kwargs | {"lr": getattr(self, "lr_", RATES[0])}

    def get_params(self, deep: bool = True, **kwargs: Any) -> dict[str, Any]:
        params = super().get_params(deep=deep, **kwargs)
        return {key: value for key, value in params.items() if key != "_params_to_validate"}

    def set_params(self, **params: Any) -> Self:
        """A fitted model keeps its weights, unless `module` or `module__*` is set. That leaves it unfitted."""
        is_fitted = self.initialized_ and (hasattr(self, "classes_inferred_") or hasattr(self, "task_"))
        if is_fitted and any(key.partition("__")[0] == "module" for key in params):
            forget(self)
        elif is_fitted:
            self._set_in_place({key: params.pop(key) for key in [*params] if _would_reset_module(key)})
        if not self.initialized_:  # skorch would refuse an instance
            for key in params.keys() & {"module", "criterion"}:
                self.__dict__[key] = params.pop(key)
        else:  # skorch would refuse these, or forget them at the next fit
            for key in [key for key in params if key.startswith(("iterator_", "dataset"))]:
                setattr(self, key, params.pop(key))
            self.__dict__.update(
                {key: params[key] for key in params if key.startswith("optimizer__") and key.count("__") == 1}
            )
        super().set_params(**params)
        if self.initialized_ and params.get("lr") == "auto":
            for group in self.optimizer_.param_groups:
                group["lr"] = getattr(self, "lr_", RATES[0])
        return self

    def _set_in_place(self, params: dict[str, Any]) -> None:
        for key, value in params.items():
            setattr(self, key, value)
        if any(key.startswith("compile") for key in params):
            self.module_ = self.torch_compile(unwrapped(self.module_), name="module")
        if "optimizer" in params:
            self._initialize_optimizer()

    # Data

    def get_rows(
        self, X: Any, y: Any = None, masks: Any = None, reward_masks: Any = None, training: bool = False
    ) -> Rows:
        """X of any accepted kind, checked against what the estimator was fitted on."""
        X = as_dataset(X)
        table = X.X if isinstance(X, WithMasks) else X
        options = self.get_params_for("dataset")
        is_custom = options or self.dataset is not skorch.dataset.Dataset
        if is_custom and not isinstance(table, torch.utils.data.Dataset | Batch):
            dataset = self.dataset(table, y, **options)
            X = WithMasks(dataset, X.masks, X.reward_masks) if isinstance(X, WithMasks) else dataset
        collate = self.get_params_for("iterator_train" if training else "iterator_valid").get("collate_fn")
        key = getattr(self, "input_key_", None)
        module = unwrapped(getattr(self, "module_", None))
        tokenizer = None if self.tokenizer is None else tokenizer_for(module, self.tokenizer)
        rows = as_rows(X, y, masks, reward_masks, key=key, collate=collate, tokenizer=tokenizer, module=module)
        is_array = rows.key is None and not isinstance(table, torch.utils.data.Dataset | Batch)
        has_fixed_width = hasattr(self, "n_features_in_") and not (hasattr(self, "traits_") and self.traits_.takes_ids)
        if is_array and has_fixed_width and len(rows.shape) == 2:
            validate_data(self, table, reset=False, skip_check_array=True)
        return rows

    def get_dataset(self, X: Any, y: Any = None) -> Rows:
        without_masks = X.X if isinstance(X, WithMasks) else X  # a rule need not match the rows to predict
        return SkorchRows.of(self.get_rows(without_masks, y))

    def check_data(self, X: Any, y: Any = None) -> None:
        """The data was checked when it became rows."""

    def get_split_datasets(self, X: Any, y: Any = None, **fit_params: Any) -> TrainValid:
        if isinstance(X, TrainValid):
            return X
        with seeded(self.seed_):  # a random split stays the same from one partial_fit to the next
            train, valid = super().get_split_datasets(X, y, **fit_params)
        return TrainValid(self._with_targets(train), None if valid is None else self._with_targets(valid))

    def _with_targets(self, dataset: Any) -> Rows:
        return SkorchRows.of(self.get_rows(dataset).with_targets(self.task))

    def get_iterator(self, dataset: Any, training: bool = False) -> Any:
        name = "iterator_train" if training else "iterator_valid"
        options = self.get_params_for(name) | {
            "batch_size": self._batch_size(dataset, name),
            "collate_fn": _whole_batch,
        }
        if "batch_sampler" in options:
            del options["batch_size"]
        elif training and "sampler" not in options:
            # Batch norm cannot train on one row, and shuffling leaves out another row in each epoch.
            lone = len(dataset) > 1 and len(dataset) % options["batch_size"] == 1
            options = {"shuffle": True, "drop_last": lone and has_batch_norm(self.module_)} | options
        if not training:  # a loader draws a seed, which must not come from the global generator
            options.setdefault("generator", torch.Generator())
        return getattr(self, name)(self.get_rows(dataset), **options)

    def _batch_size(self, dataset: Any, iterator: str) -> int:
        size = self.get_params_for(iterator).get("batch_size", self.batch_size)
        if not isinstance(size, Integral) or (int(size) < 1 and size != -1):
            raise ValueError(f"batch_size must be a positive integer, or -1 for all rows, but got {size!r}.")
        return len(dataset) if size == -1 else min(int(size), len(dataset))

    # Fitting

    @contextmanager
    def _fitting(
        self, X: Any, y: Any, feedback: Mapping[str, Any], sample_weight: Any, classes: Any, fit_params: dict[str, Any]
    ) -> Iterator[tuple[TrainValid, dict[str, Any]]]:
        """Check the data, size the module and seed the block that trains; roll back on error.

        It gives the rows to train and validate on, and the arguments for the module's `forward`.
        """
        with all_or_nothing(self), reusing_memory():
            if not self.initialized_:
                self.initialize()
            with seeded(child_seed(self.seed_, len(self.history)), device_of(self)):
                for _, callback in self.callbacks_:
                    if isinstance(callback, InputShapeSetter):  # the trial pass needs the final module
                        callback.on_train_begin(self, X, y)
                groups = {"groups": fit_params.pop("groups")} if "groups" in fit_params else {}
                arguments = forward_arguments(self, fit_params, X)
                rows = self.get_rows(X, y, **feedback, training=True)
                self._check_labels(y)
                if sample_weight is not None:
                    rows = rows.with_sample_weight(sample_weight)
                to_full_precision(self.module_)
                if self.optimizer in (torch.optim.Adam, torch.optim.AdamW):
                    use_dense_gradients(self.module_)
                had_lazy_layers = has_lazy_layers(self.module_)
                self._learn_shapes(X, rows, classes, arguments)
                wrap_for_training(self, had_lazy_layers)
                parts = self.get_split_datasets(rows, rows.y, **groups)
                self._weigh_labels(parts.train)
                try:
                    yield parts, arguments
                finally:
                    self._finish_fit()

    def _learn_shapes(self, X: Any, rows: Rows, classes: Any, arguments: dict[str, Any]) -> None:
        """Size the module's lazy layers, and find what each output stands for."""
        module = unwrapped(self.module_)

        def network_for(n_outputs: int) -> Network:
            if isinstance(module, SelfSizing):
                module.size_for(n_outputs)
            network = inspect_module(module, rows.head(), arguments, StatedModality.by(self), training=True)
            self.traits_ = network.traits
            return network

        self._learn_task(network_for, rows, classes)
        network = Network(module, self.traits_, arguments, task=self.task)
        check_outputs(network)
        self.traits_ = with_fast_kernels(network, rows, training=True).traits
        if self.task.classes is not None:
            name_outputs(module, self.task.classes)
        self.input_key_ = rows.key
        table = X.X if isinstance(X, WithMasks) else X
        if isinstance(rows.source, Texts) and rows.source.are_pairs:
            self.pair_columns_ = [*map(str, getattr(table, "columns", USUAL_PAIRS[0]))]
        if rows.key is None and not hasattr(self, "n_features_in_"):
            if hasattr(table, "columns"):
                validate_data(self, table, skip_check_array=True)
            self.n_features_in_ = rows.shape[1]

    def _choose_rate(self, prior: PriorTraining, processes: Processes) -> None:
        """Settle `lr="auto"`, once for each module."""
        if hasattr(self, "lr_") or self.lr != "auto":
            return
        with seeded(0, device_of(self)):
            self.lr_ = processes.agree(safe_rate(prior))
        for group in self.optimizer_.param_groups:
            if group.get("auto_lr"):
                group["lr"] = self.lr_

    def _train(self, parts: TrainValid, X: Any, y: Any, fit_params: dict[str, Any]) -> None:
        self.interrupted_in_callback_ = False
        self.notify("on_train_begin", X=X, y=y)
        with noting_ctrl_c() as ctrl_c:
            try:
                self.fit_loop(parts, **fit_params)
            except KeyboardInterrupt:
                # EarlyStopping ends a fit this way. Ctrl-C keeps the model too, but must also end a search.
                if ctrl_c.is_set() or not self.interrupted_in_callback_:
                    self.notify("on_train_end", X=X, y=y)
                    raise
        self.notify("on_train_end", X=X, y=y)
        if not all(parameter.isfinite().all() for parameter in self.module_.parameters()):
            raise FloatingPointError("The last step left weights that are not finite. Lower lr.")

    def notify(self, method_name: str, **cb_kwargs: Any) -> None:
        try:
            super().notify(method_name, **cb_kwargs)
        except KeyboardInterrupt:
            self.interrupted_in_callback_ = True
            raise

    # One step

    def traits_for(self, batch: Batch, arguments: dict[str, Any] | None = None) -> Traits:
        """An estimator that was loaded, not fitted, learns its module's traits from the first batch."""
        if not hasattr(self, "traits_"):
            network = inspect_module(self.module_, batch.head(), arguments, StatedModality.by(self))
            is_worth_it = self.passed_kernel_trial_
            self.traits_ = (
                with_fast_kernels(network, as_rows(batch), many_passes=True) if is_worth_it else network
            ).traits
        return self.traits_

    def _network(
        self, batch: Batch | None = None, arguments: dict[str, Any] | None = None, task: Task | None = None
    ) -> Network:
        return Network(
            self.module_,
            self.traits_ if batch is None else self.traits_for(batch, arguments),
            arguments or {},
            autocast=torch.bfloat16 if self.mixed_precision_ and self.module_.training else None,
            read=self.get_rows,
            task=task or self.task,
        )

    def infer(self, x: Any, **fit_params: Any) -> Tensor:
        """The logits `(N, K)` of a batch."""
        if not isinstance(x, Batch):
            rows = self.get_rows(x)
            x = rows.batch(np.arange(len(rows)))
        network = self._network(x, fit_params)
        return network(network.prepare(x), eager=False)

    def get_loss(self, y_pred: Tensor, y_true: Any, X: Any = None, training: bool = False) -> Tensor:
        """The criterion on logits and the user's labels."""
        return self._prediction_loss(y_pred, y_true, X)

    def _prediction_loss(self, logits: Tensor, y_true: Any, X: Any, of_rows: Tensor | None = None) -> Tensor:
        is_as_read = isinstance(X, Batch) and X.y is y_true
        known, weights = (X.target, X.sample_weight) if is_as_read else (None, None)
        target = torch.from_numpy(self.task.encode(y_true)) if known is None else known
        target = to_device(target, logits.device, logits.dtype if target.is_floating_point() else None)
        if weights is not None:
            weights = to_device(weights, logits.device, logits.dtype)
        if of_rows is not None:
            logits, target = logits.index_select(0, of_rows), target[of_rows]
            weights = None if weights is None else weights[of_rows]
        return prediction_loss(self._criterion, logits, target, weights)

    # Predicting

    def _get_predict_nonlinearity(self) -> Any:
        self.check_is_fitted()
        return self._as_answers if self.predict_nonlinearity == "auto" else super()._get_predict_nonlinearity()

    def _as_answers(self, logits: Tensor) -> Tensor:
        return self.task.answers(logits.to(torch.promote_types(logits.dtype, torch.float32)))

    def _answers(self, X: Any) -> np.ndarray:
        answers = NeuralNet.predict_proba(self, X)
        failed = np.flatnonzero(np.isnan(answers).reshape(len(answers), -1).any(1))
        if len(failed):
            raise ValueError(
                f"The model's output is NaN in {len(failed)} of {len(answers)} rows, first in row {failed[0]}. "
                "Either those rows have values far larger than it was trained on, or its weights are damaged."
            )
        return answers

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """As in scikit-learn: accuracy, or R². A Dataset's own labels serve when y is left out."""
        X = as_dataset(X)
        return super().score(X, labelled(self.get_dataset(X)) if y is None else y, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.three_d_array = True
        return tags


def _would_reset_module(key: str) -> bool:
    """For these, skorch would make a new module with random weights."""
    return key == "optimizer" or key.partition("__")[0] == "compile"


def _can_fuse(groups: list[dict[str, Any]], options: dict[str, Any]) -> bool:
    """Whether Adam's fused kernel suits these parameters, and the user has not chosen another."""
    values = [parameter.data for group in groups for parameter in group["params"]]
    chosen = {"fused", "foreach", "differentiable", "capturable"} & set(options).union(*groups)
    return not chosen and all(v.is_floating_point() and v.is_contiguous() and (v.is_cpu or v.is_cuda) for v in values)


def _whole_batch(batch: Any) -> Any:
    return batch
