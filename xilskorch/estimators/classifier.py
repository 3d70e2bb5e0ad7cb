"""The estimator for one class in each row, or for several labels."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from sklearn.utils import Tags
from sklearn.utils.validation import column_or_1d
from skorch import NeuralNetClassifier
from torch import Tensor, nn

from .._utils.devices import to_device
from .._utils.modules import unwrapped
from ..data.labels import check_flags, resolve_classes
from ..data.rows import Rows, labelled
from ..data.task import Classification, MultiLabel, Task
from ..data.task.deciding import require_task, stated_task
from ..models import SelfSizing
from ..probe import Network
from ..training.losses import criterion_for
from .class_weights import weigh_classes, weigh_labels
from .outputs import task_with_names
from .with_terms import XILEstimator

_ONE_HOT_ROWS = 30  # with fewer, rows may have one label each by chance


class XILClassifier(XILEstimator, NeuralNetClassifier):
    """A skorch classifier whose loss is L_pred + Σ λ_i L_i, with terms L_i that act on feedback masks.

    A y with several columns of zeros and ones gives each row several labels.

    Parameters
    ----------
    module : nn.Module class or instance
        An instance is copied, and training starts from its weights. It may return logits, log-probabilities,
        probabilities, one logit for two classes, or an object with `.logits`.
    xil : "auto" or list
        Terms `(method, λ)` or bare methods, whose λ is "auto". A method is a name, a `Method` or an explainer.
        `[]` is plain training, and "auto" the recommended combination for the feedback that is given.
    rescale : bool
        Whether the λ of terms on an explanation are relative: with each at 1, these terms start with equal shares of
        the prediction loss. It applies to those that are given as numbers.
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
        As in scikit-learn. With several labels, it weighs the rows that have each against those that do not.
    augment : callable, "crop", "flip", a list of those, or None
        `(x, masks) -> (x, masks)` for training batches, so that a crop or a flip moves the masks too.
    tokenizer : Hugging Face tokenizer, its name, or None
        With it, X may be strings or pairs of them. They are padded per batch and explained by word.
    random_state : int, RandomState or None
        Seeds initialisation, shuffling, dropout and refills, and leaves the global generators as they were.
    mixed_precision : "auto" or bool
        Whether training steps run under bfloat16 autocast. Weights, predictions and explanations keep their precision.
        "auto" turns it on for fits with terms, where the CPU has bfloat16 and the module gains from it.
        `mixed_precision_` holds the choice.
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
    classes_ : ndarray of shape (K,)
        The labels in sorted order, which is that of the columns of `predict_proba`. With several labels in each row it
        is `[0, 1]` for each, as in scikit-learn's forests.
    output_classes_ : ndarray of shape (K,)
        The label of each of the module's outputs. For several labels, those are y's columns.
    xil_ : list of (method, λ)
        The terms in effect. `history` has a column with each one's value before λ.
    spread_ : dict
        For each kind of mask that only some rows had, a `Spread` that says what was done with it.
    preprocessing_ : object or None
        For a model that a spec trained, the steps from files to X. Its `read(paths)` gives X and the rows' names.

    Examples
    --------
    >>> from xilskorch.datasets import load_decoy_digits
    >>> from xilskorch.models import MLP
    >>> train, test = load_decoy_digits()
    >>> net = XILClassifier(MLP, verbose=0, random_state=0)
    >>> net.fit(train.X, train.y, masks=train.masks).score(test.X, test.y) > 0.9
    True
    """

    task_: Task  # only for several labels
    label_weight_: Tensor | None = None
    label_dtype_ = "int64"
    fitted_attributes = (*XILEstimator.fitted_attributes, "label_weight_", "label_dtype_")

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
        class_weight: Mapping[Any, float] | str | None = None,
        augment: Any = None,
        tokenizer: Any = None,
        random_state: Any = None,
        mixed_precision: bool | str = "auto",
        criterion: Any = nn.CrossEntropyLoss,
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
        self.class_weight = class_weight

    @property
    def task(self) -> Task:
        if hasattr(self, "task_"):
            return self.task_
        if not hasattr(self, "classes_inferred_") and stated_task(unwrapped(self.module_)) == "multi_label":
            return MultiLabel()
        return Classification(getattr(self, "output_classes_", None))

    @property
    def output_classes_(self) -> np.ndarray:
        """The label of each of the module's outputs."""
        return NeuralNetClassifier.classes_.fget(self)

    @property
    def classes_(self) -> Any:
        """The labels in sorted order, which scikit-learn takes the columns of `predict_proba` to be in."""
        if hasattr(self, "task_"):
            return [np.arange(2) for _ in self.output_classes_]
        return np.sort(self.output_classes_)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each label in `classes_`, or of each of y's columns, as `(N, K)`."""
        probabilities, task = self._answers(X), self.task
        if (
            isinstance(task, Classification)
            and task.classes is not None
            and probabilities.shape[1:] == task.classes.shape
        ):
            return probabilities[:, np.argsort(task.classes)]
        return probabilities

    def predict(self, X: Any) -> np.ndarray:
        """The most probable label of each row. For several labels, a 1 for each that is more probable than not."""
        probabilities = self.predict_proba(X)
        if isinstance(self.task, MultiLabel):
            return self.task.labels_for(probabilities).astype(self.label_dtype_)
        return Classification(getattr(self, "classes_", None)).labels_for(probabilities)

    def _learn_task(self, network_for: Callable[[int], Network], rows: Rows, classes: Any) -> None:
        labels, module = labelled(rows), unwrapped(self.module_)
        if hasattr(self, "classes_inferred_") and (labels.ndim == 2) != hasattr(self, "task_"):
            raise ValueError(f"y has shape {labels.shape}, but the model {self.task.in_words}. Call fit to start anew.")
        require_task(module, "multi_label" if labels.ndim == 2 else "classification")
        known = self._known_classes(classes)
        if labels.ndim == 2:
            self._learn_labels(network_for(labels.shape[1]), rows, known)
            return
        n_classes = len(np.unique(labels) if known is None else known)
        if n_classes < 2 and isinstance(module, SelfSizing) and module.awaits_size:
            raise ValueError("y has only one class. Add rows of another, or list all labels as classes=.")
        self.classes_inferred_ = resolve_classes(labels, network_for(n_classes).n_logits, module, known)

    def _known_classes(self, given: Any) -> Any:
        fitted = getattr(self, "classes_inferred_", None)
        if fitted is not None and np.array_equal(given, self.classes_):
            given = fitted  # scikit-learn's callers know the sorted labels only
        known: Any = next((own for own in (given, self.classes, fitted) if own is not None), None)
        for other in (self.classes, fitted):
            if other is not None and not np.array_equal(known, other):
                raise ValueError(f"classes={known} differs from the model's {other}. Call fit to start anew.")
        return known

    def _learn_labels(self, network: Network, rows: Rows, known: Any) -> None:
        flags = check_flags(labelled(rows))
        if len(flags) >= _ONE_HOT_ROWS and (flags.sum(1) == 1).all() and not hasattr(self, "task_"):
            warnings.warn(
                "Each row of y has exactly one label, but y is taken to allow several. For one-hot labels, pass "
                "y.argmax(1).",
                stacklevel=2,
            )
        self.task_ = task_with_names("multi_label", network, rows, known)
        self.classes_inferred_ = np.asarray(self.task_.classes)
        self.label_dtype_ = (flags.dtype if flags.dtype.kind != "O" else np.dtype(int)).name

    def _weigh_labels(self, train: Rows) -> None:
        self.class_weight_ = self.label_weight_ = None
        if self.class_weight is None:
            return
        criterion, network = unwrapped(self.criterion_), self._network()
        key = "pos_weight" if isinstance(self.task, MultiLabel) else "weight"
        is_set = getattr(self.criterion, key, None) is not None or key in self.get_params_for("criterion")
        if is_set or not hasattr(unwrapped(self._criterion), key):
            raise ValueError(f"class_weight needs a criterion with a `{key}` that is not already set.")
        if isinstance(self.task, MultiLabel):
            weights = weigh_labels(self.class_weight, train, self.task)
            self.label_weight_ = torch.tensor(weights, dtype=network.dtype)
            if hasattr(criterion, key):
                criterion.pos_weight = self.label_weight_.to(network.device)
        else:
            weights = weigh_classes(self.class_weight, train, self.output_classes_)
            criterion.weight = torch.tensor(weights, dtype=network.dtype, device=network.device)
            self.class_weight_ = criterion.weight.cpu()

    @property
    def _criterion(self) -> Any:
        weights = self.label_weight_
        if weights is not None:
            weights = to_device(weights, next(self.module_.parameters()).device)
        return criterion_for(self.task, self.criterion_, weights)

    def _check_labels(self, y: Any) -> None:
        if getattr(y, "shape", ())[1:] == (1,) and not isinstance(y, Tensor):
            column_or_1d(y, warn=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
