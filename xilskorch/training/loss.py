"""The prediction loss with its explanation terms, for any training loop."""

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from .._utils.introspection import WrapperFinder, running_wrapper
from .._utils.modules import unwrapped
from .._utils.names import look_up
from ..data.batch import Batch, outside_the_reward
from ..data.given_batch import GivenBatch, read_batch, targets_of
from ..data.modality import StatedModality
from ..data.reading import as_rows
from ..data.records import RecordReader
from ..data.task import TASKS, Regression, Task, TaskName
from ..data.task.deciding import require_task, stated_task, task_as_it_is
from ..data.weights import check_sample_weight
from ..probe import Network, Traits, inspect_module, tokenizer_for, with_fast_kernels
from ..probe.checkpointing import without_reentrant_checkpoints
from ..probe.inspection import check_outputs
from .active import ActiveTerms, Lam
from .losses import Losses, class_weight_of, criterion_for, prediction_loss, task_of_criterion
from .paired import PairedStep
from .prior import PriorTraining
from .processes import Processes
from .sampling import FeedbackSampler, check_feedback_batch_size
from .step import Step
from .stream import RecentRows, RowsAtHand
from .weighting import TermWeights

_STATE = "xil."  # the prefix of the loss's own entries in a state dict
_PATIENCE = 200  # steps without any feedback before a warning


class XILOutput(NamedTuple):
    """What `XILLoss` gives for one batch.

    Attributes
    ----------
    loss : Tensor of shape ()
        L_pred + Σ λ_i L_i.
    logits : Tensor of shape (N, K)
    terms : dict of Tensor of shape ()
        Each L_i before its λ, without a graph. It is zero in a step without feedback.
    """

    loss: Tensor
    logits: Tensor
    terms: dict[str, Tensor]


class XILLoss(nn.Module):
    """L_pred + Σ λ_i L_i for a training loop of your own. It runs the model, since the terms need passes of their own.

    Parameters
    ----------
    model : nn.Module
        It is held as `model`, not copied, and may return anything that `XILClassifier`'s module may.
    xil : "auto" or list, default="auto"
        The terms, as in `XILClassifier`.
    criterion : callable, default=None
        L_pred, as a function of logits `(N, K)` and class numbers `(N,)`, or else of targets `(N, K)`. By default it is
        cross-entropy, binary cross-entropy for several labels, and the squared error for numbers. If it has a `weight`
        for each class, that weighs the terms too.
    task : {"auto", "classification", "multi_label", "regression"}, default="auto"
        "auto" goes by a Hugging Face head's `problem_type`, and takes a criterion such as `nn.MSELoss()` for
        regression. Otherwise a y with several columns means several labels, unless each row of the first batch sums
        to one. Any other y has one class for each row.
    rescale : bool, default=False
        As in `XILClassifier`.
    feedback_batch_size : "auto", "all" or int, default="auto"
        As in `XILClassifier`. Rows are drawn from the batch, and from the last few if it has too few rows or marks.
    tokenizer : Hugging Face tokenizer or its name, default=None
        With it, `x` may be strings and `masks` may be `Words`.
    modality, channel_axis : default="auto"
        As in `XILClassifier`.
    random_state : int, default=0
        Seeds the refills. They draw nothing from the global generators.

    Attributes
    ----------
    lams : dict of float
        The λ of each term in the last step that had feedback.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import XILLoss
    >>> criterion = XILLoss(torch.nn.Linear(3, 2))
    >>> x, y, masks = torch.randn(16, 3), torch.arange(16) % 2, torch.tensor([[0, 0, 1]])
    >>> out = criterion(x, y, masks=masks)
    >>> out.loss.backward()
    >>> out.logits.shape, list(out.terms)
    (torch.Size([16, 2]), ['consistency', 'ce'])
    """

    def __init__(
        self,
        model: nn.Module,
        xil: Any = "auto",
        *,
        criterion: Callable[[Tensor, Tensor], Tensor] | None = None,
        task: str = "auto",
        rescale: bool = False,
        feedback_batch_size: int | str = "auto",
        tokenizer: Any = None,
        modality: str = "auto",
        channel_axis: int | str | None = "auto",
        random_state: int = 0,
    ) -> None:
        super().__init__()
        if not isinstance(model, nn.Module):
            raise TypeError(f"model must be an instance of nn.Module, but got {model!r}.")
        check_feedback_batch_size(feedback_batch_size)
        self.model, self.criterion = model, criterion
        self.stated_task = _stated_task(task, unwrapped(model), criterion)
        self.feedback_batch_size, self.random_state = feedback_batch_size, random_state
        self.stated = StatedModality(modality, channel_axis)
        self.tokenizer = None if tokenizer is None else tokenizer_for(unwrapped(model), tokenizer)
        self._records = RecordReader(unwrapped(model))
        self.weights = TermWeights(xil, rescale)
        self.n_steps = 0
        self._recent = RecentRows()
        self._wrapper_finder = WrapperFinder()
        self._inspected: tuple[Traits, Task] | None = None
        self._last_lams: dict[str, Lam] = {}

    @property
    def lams(self) -> dict[str, float]:
        return {name: float(lam) for name, lam in self._last_lams.items()}

    def forward(
        self, x: Any, y: Any = None, masks: Any = None, reward_masks: Any = None, sample_weight: Any = None
    ) -> XILOutput:
        """The loss of one batch. Without gradients, as in validation, it changes nothing about this object.

        Parameters
        ----------
        x : Tensor of shape (N, ...), dict or list of str
            A dict holds the keywords for the model's `forward`. It may also hold `labels`, `masks` and `reward_masks`.
        y : Tensor of shape (N,) or (N, K)
            The number of each row's class, zeros and ones for several labels, or the numbers to predict.
        masks, reward_masks : Tensor, Words, Spans, Columns or ForLabels, default=None
            What must not matter, and what should. A tensor has N rows or one, then x's shape with or without the
            channels. A row of zeros has no feedback.
        sample_weight : Tensor of shape (N,), default=None
            How much each row counts in L_pred and in every term.

        Returns
        -------
        out : XILOutput
        """
        is_training = torch.is_grad_enabled()
        with torch.inference_mode(False), torch.set_grad_enabled(is_training):
            given = read_batch(x, y, masks, reward_masks, records=self._records, tokenizer=self.tokenizer)
            batch = given.batch
            if sample_weight is not None:
                batch.sample_weight = torch.from_numpy(check_sample_weight(sample_weight, len(batch)))
            if self.weights.is_auto and batch.masks is None and batch.reward_masks is not None:
                batch.masks = outside_the_reward(batch)
            network = self._network(given, is_training)
            batch.target = targets_of(batch.y, network.task, network.n_logits)
            batch = network.prepare(batch)
            rows = RowsAtHand(batch, len(batch), given.marked_words)

            processes = Processes((network.parallel or running_wrapper()) if is_training else None)
            if is_training:
                self._count_step(network, rows, processes)
                rows = self._recent.topped_up(rows, network.traits.padding)
            if isinstance(network.task, Regression):
                network.task = replace(network.task, spread=rows.rows.known_target.std(0, correction=0))
            active = ActiveTerms(self.weights, self._sampler(network, rows, len(batch), processes))
            step = self.run(active, network, batch, is_training)
            prediction = prediction_loss(self.criterion, step.logits, step.batch.known_target, step.batch.sample_weight)
            losses = self.add_terms(active, prediction, step, processes)

        absent = step.logits.new_zeros(())
        terms = {name: losses.terms.get(name, absent).detach() for name in self.weights.terms}
        return XILOutput(losses.total if is_training else losses.total.detach(), step.logits, terms)

    def run(self, terms: ActiveTerms, network: Network, batch: Batch, is_training: bool) -> Step | PairedStep:
        """The first half of a step: the passes through the network. The estimator's `infer` calls it too."""
        device_type = network.device.type
        if torch.is_autocast_enabled(device_type):  # it is for the module's passes, and not for the terms' arithmetic
            network = replace(network, autocast=torch.get_autocast_dtype(device_type))
        if is_training and terms.share_one_pass:
            with _without_autocast(network.device):
                return PairedStep(terms, network, batch)
        with _without_autocast(network.device), without_reentrant_checkpoints() if terms.methods else nullcontext():
            return Step(terms.methods, terms.sampler, network, batch, is_training)

    def add_terms(
        self, terms: ActiveTerms, prediction: Tensor, step: Step | PairedStep, processes: Processes
    ) -> Losses:
        """The second half: the terms beside the prediction loss. The estimator's `get_loss` calls it too."""
        with _without_autocast(step.network.device):
            losses = Losses(prediction, step.values())
            if step.is_training and isinstance(step, Step):
                self.weights.rescale(losses, processes)
                self.weights.calibrate(step, losses, processes)
            losses.weigh({name: terms.lam(name) for name in losses.terms})
        if step.is_training:
            # Another process may have calibrated a term that had no feedback here.
            absent = [name for name in self.weights.calibrations if name not in losses.lams]
            self._last_lams |= losses.lams | {name: terms.lam(name) for name in absent}
        return losses

    def _network(self, given: GivenBatch, is_training: bool) -> Network:
        model = unwrapped(self.model)
        traits, task = self._inspected or self._inspect(model, given)
        read = partial(as_rows, tokenizer=self.tokenizer)
        network = Network(self.model, traits, given.arguments, read=read, task=task.only_for(given.masks_hold_for))
        if is_training and network.parallel is None and running_wrapper() is None:
            network.parallel = self._wrapper_finder.around(model)
        return network

    def _inspect(self, model: nn.Module, given: GivenBatch) -> tuple[Traits, Task]:
        """The first batch shows what the model is like, and settles the task and the criterion."""
        with _without_autocast(next(model.parameters()).device):
            network = inspect_module(model, given.batch.head(), given.arguments, self.stated, training=True)
            name = self.stated_task or _task_shown_by(given.batch.y)
            if name != "classification":
                network.task = task_as_it_is(name, model, network.traits.n_outputs)
            check_outputs(network)
            self.criterion = criterion_for(network.task, self.criterion)
            network.task = network.task.with_criterion(self.criterion)
            rows = RowsAtHand(network.prepare(given.batch), len(given.batch), None)
            self._inspected = with_fast_kernels(network, rows, training=True, many_passes=True).traits, network.task
        return self._inspected

    def _sampler(self, network: Network, rows: RowsAtHand, batch_size: int, processes: Processes) -> FeedbackSampler:
        return FeedbackSampler(
            network,
            rows,
            np.random.default_rng([self.random_state, self.n_steps, processes.rank]),
            size=self.feedback_batch_size,
            batch_size=batch_size,
            class_weight=class_weight_of(self.criterion, rows.rows.known_target),
        )

    def _count_step(self, network: Network, rows: RowsAtHand, processes: Processes) -> None:
        if self.n_steps == 0:
            with _without_autocast(network.device):
                self.weights.begin(PriorTraining(network, rows), processes)
        self.n_steps += 1
        needs_masks = any(term.method.feedback for term in self.weights.terms.values())
        if self.n_steps == _PATIENCE and needs_masks and not any(self._last_lams.values()):
            warnings.warn(
                f"No term has had feedback in {_PATIENCE} steps, so this is plain training so far. "
                "Pass masks= that mark something.",
                stacklevel=2,
            )

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        """As buffers, these entries would be cast along with the model, and sent between processes in each step."""
        destination.update({prefix + _STATE + name: value for name, value in self._state().items()})

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: Any,
        strict: bool,
        missing_keys: list[str],
        *args: Any,
    ) -> None:
        keys = {name: prefix + _STATE + name for name in self._state()}
        state = {name: state_dict.pop(key) for name, key in keys.items() if key in state_dict}
        missing_keys.extend(key for name, key in keys.items() if name not in state)
        if state.keys() == keys.keys():
            self.n_steps = int(state["n_steps"])
            self.weights.restore(state)
        super()._load_from_state_dict(state_dict, prefix, local_metadata, strict, missing_keys, *args)

    def _state(self) -> dict[str, Tensor]:
        return {"n_steps": torch.tensor(self.n_steps), **self.weights.state()}


def _task_shown_by(y: Tensor) -> TaskName:
    """Rows that each sum to one may be one-hot or soft labels, which must not pass for several labels."""
    columns = y.reshape(len(y), -1).float()
    is_shared_out = torch.allclose(columns.sum(1), columns.new_ones(()), atol=1e-2)
    return "multi_label" if columns.shape[1] > 1 and not is_shared_out else "classification"


def _stated_task(task: str, model: nn.Module, criterion: Any) -> TaskName | None:
    name = task_of_criterion(criterion) if task == "auto" else look_up("task", task, TASKS).name
    if name is not None:
        require_task(model, name)
    return name or stated_task(model)


def _without_autocast(device: torch.device) -> AbstractContextManager[Any]:
    return torch.autocast(device.type, enabled=False) if torch.is_autocast_enabled(device.type) else nullcontext()
