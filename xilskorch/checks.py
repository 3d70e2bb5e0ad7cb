"""The contract that the built-in methods and explainers keep to, as checks for your own."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from ._utils.randomness import seeded
from .data.reading import as_rows
from .data.with_masks import count_rows, take
from .estimators.classifier import XILClassifier
from .evaluation.explaining import explain
from .explainers import Explainer, as_explainer
from .methods import Method, Penalty, as_method
from .models import MLP, ConvNet, ViT
from .probe import Probe, inspect_module

_STEP, _TOLERANCE = 1e-8, 1e-3  # of finite differences


def check_method(method: Any, module: nn.Module | None = None, X: Any = None) -> dict[str, str]:
    """Raise an AssertionError if a method breaks the contract.

    It must give one finite value per row, also for a row without marks. That value must not depend on the other
    rows, unless the method draws at random. Its gradient must match finite differences, with what it passes
    through `probe.held` kept fixed. It must leave the module as it was, and train with λ = "auto".

    Parameters
    ----------
    method : Method or str
    module : nn.Module, default=None
    X : array or dict of arrays, default=None
        A few rows for `module`. By default a CNN, an MLP, a ViT and a text transformer are tried.

    Returns
    -------
    outcomes : dict
        For each model, "passed", or the error with which the method refused it. One at least has passed.

    Examples
    --------
    >>> import torch
    >>> check_method("rrr", torch.nn.Linear(3, 2), torch.randn(4, 3))
    {'Linear': 'passed'}
    """
    method = as_method(method)
    _require(isinstance(method, Method), f"{method!r} is not a Method.")
    _check_options(method)
    return _on_each_model(lambda module, X: _Trial(method, module, X).value(), _check_method, method, module, X)


def check_explainer(explainer: Any, module: nn.Module | None = None, X: Any = None) -> dict[str, str]:
    """Raise an AssertionError if an explainer breaks the contract. The rest is as in `check_method`.

    A row's map must not depend on its batch or its padding, and explaining must leave the module as it was. If the
    explainer is trainable, its penalty must pass `check_method`.

    Parameters
    ----------
    explainer : Explainer or str
    module : nn.Module, default=None
    X : array or dict of arrays, default=None
        A few rows for `module`. By default a CNN, an MLP, a ViT and a text transformer are tried.

    Returns
    -------
    outcomes : dict

    Examples
    --------
    >>> import torch
    >>> check_explainer("saliency", torch.nn.Linear(3, 2), torch.randn(4, 3))
    {'Linear': 'passed'}
    """
    explainer = as_explainer(explainer)
    _check_options(explainer)
    return _on_each_model(lambda module, X: explain(module, X, explainer), _check_explainer, explainer, module, X)


def check_maps(explainer: Explainer, module: nn.Module, X: Any) -> np.ndarray:
    with _unchanged(module.train()):
        maps = explain(module, X, explainer)
    alone, expected = take(X, np.array([len(maps) - 1])), maps[-1:]
    if isinstance(X, dict) and "attention_mask" in X:
        length = int(np.sum(np.asarray(alone["attention_mask"])))
        alone = {key: values[:, :length] for key, values in alone.items()}
        expected = expected[:, :length] if explainer.has_map else expected
    same = np.allclose(explain(module, alone, explainer), expected, rtol=1e-5, atol=1e-7 * np.abs(maps).max())
    _require(same, "A row's map depends on the other rows or on its padding. Reduce over each row by itself.")
    return maps


def check_gradient(method: Method, module: nn.Module, X: Any) -> None:
    trial, constants = _Trial(method, module, X), list[Tensor]()

    def record(probe: Probe, value: Tensor) -> Tensor:
        constants.append(value.detach())
        return constants[-1]

    with patch.object(Probe, "held", record), _unchanged(module):
        value = trial.value().sum()
    _require(value.requires_grad, "Its value has no gradient. Do not detach it.")
    gradient = parameters_to_vector(
        [g.contiguous() for g in torch.autograd.grad(value, trial.parameters, materialize_grads=True)]
    )
    _require(
        gradient.isfinite().all(),
        "Its gradient is not finite. A root or a division may be at 0 in a row without marks.",
    )
    _require(gradient.any(), "Its gradient is zero, so it would train nothing.")
    with seeded(0):
        # torch gives the padding token's embedding no gradient, so the direction spares what has none.
        direction = torch.randn_like(gradient) * (gradient != 0 if trial.takes_ids else 1)

    def value_at(offset: float) -> float:
        moved, replay = _Trial(method, copy.deepcopy(module), X), iter(constants)
        vector_to_parameters(parameters_to_vector(trial.parameters).detach() + offset * direction, moved.parameters)
        with patch.object(Probe, "held", lambda probe, value: next(replay)):
            return float(moved.value().detach().sum())

    slope, expected = float(gradient @ direction), (value_at(_STEP) - value_at(-_STEP)) / (2 * _STEP)
    _require(
        abs(slope - expected) <= _TOLERANCE * abs(expected),
        f"Its slope is {slope:.6g}, but finite differences give {expected:.6g}. Take gradients with probe.gradient, "
        "and pass a constant through probe.held instead of detaching it.",
    )


class _Trial:
    """A method on rows with marks of both kinds. A copy of the first row, put in front, has none."""

    def __init__(self, method: Method, module: nn.Module, X: Any) -> None:
        self.method, self.parameters = method, [p for p in module.parameters() if p.requires_grad]
        order = np.array([0, *range(count_rows(X))])
        X = take(X, order)
        rows = as_rows(X)
        self.network = inspect_module(module.train(), rows.head())
        self.masks, self.takes_ids = np.zeros(rows.shape, bool), self.network.traits.takes_ids
        self.masks[1:, ..., 1 : max(rows.shape[-1] // 2, 2)] = True
        self.rewards = ~self.masks & self.masks.any(tuple(range(1, self.masks.ndim)), keepdims=True)
        self.classes = np.arange(self.network.n_logits)
        self.X, self.y = X, order % len(self.classes)
        self.rows = as_rows(X, self.y, self.masks, self.rewards).with_targets(self.network.task)

    def value(self, first: int = 0, seed: int = 0) -> Tensor:
        """In evaluation mode, since dropout and batch norm would tie the rows together."""
        self.network.eager.eval()
        batch = self.network.prepare(self.rows.batch(np.arange(first, len(self.rows))))
        refiller = self.network.refiller(self.rows, np.random.default_rng(seed))
        with seeded(seed):
            probe = Probe(self.network, batch, self.method.needs, create_graph=True, refiller=refiller)
            masks = getattr(batch, self.method.feedback) if self.method.feedback else torch.ones_like(batch.x)
            values = self.method(probe, probe.layout.weights(masks))
        self.network.eager.train()
        return values


def _check_method(method: Method, module: nn.Module, X: Any) -> None:
    trial = _Trial(method, module, X)
    with _unchanged(module):
        values = trial.value()
    _require(values.shape == (len(trial.y),), f"It must give one value per row, but gave shape {tuple(values.shape)}.")
    _require(values.isfinite().all(), "Its value is not finite. The first row has no marks.")
    if all(torch.equal(values, trial.value(seed=seed)) for seed in (1, 2, 3)):
        same = torch.allclose(trial.value(first=len(values) - 1), values[-1:], rtol=1e-5, atol=1e-12)
        _require(same, "A row's value depends on the other rows. Reduce over each row by itself.")
    check_gradient(method, module, X)
    net = XILClassifier(module, xil=[method], classes=trial.classes, max_epochs=2, verbose=0, random_state=0)
    net.fit(trial.X, trial.y, trial.masks, trial.rewards)


def _check_explainer(explainer: Explainer, module: nn.Module, X: Any) -> None:
    check_maps(explainer, module, X)
    if explainer.trainable:
        _check_method(Penalty(explainer), module, X)


def _check_options(thing: Method | Explainer) -> None:
    try:
        thing.with_options()
    except TypeError as error:
        raise AssertionError(f"{thing.name} cannot be copied ({error}). Keep each argument as an attribute.") from None


def _on_each_model(
    attempt: Callable[[nn.Module, Any], object], check: Callable[..., None], thing: Any, module: Any, X: Any
) -> dict[str, str]:
    if (module is None) != (X is None):
        raise ValueError("Pass both module and X, or neither.")
    outcomes = {}
    with seeded(0):
        for name, (model, rows) in (_models() if module is None else {type(module).__name__: (module, X)}).items():
            model = copy.deepcopy(model).double()
            inspect_module(model, as_rows(rows).head())  # sizes lazy layers
            try:
                attempt(copy.deepcopy(model), rows)
            except Exception as error:
                outcomes[name] = f"{type(error).__name__}: {error}"
                continue
            try:
                check(thing, model, rows)
            except AssertionError as error:
                raise AssertionError(f"{thing.name} on {name}: {error}") from None
            outcomes[name] = "passed"
    _require("passed" in outcomes.values(), f"{thing.name} runs on no model: {outcomes}")
    return outcomes


class _Text(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.head = nn.Embedding(12, 8, padding_idx=0), nn.Linear(8, 3)
        self.blocks = nn.ModuleList(nn.TransformerEncoderLayer(8, 2, 16, 0.0, batch_first=True) for _ in range(2))

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        states = self.words(input_ids)
        for block in self.blocks:
            states = block(states, src_key_padding_mask=attention_mask == 0)
        return self.head(states[:, 0])


def _models() -> dict[str, tuple[nn.Module, Any]]:
    rng, present = np.random.default_rng(0), np.arange(7) < np.array([[7], [6], [7], [5]])
    images, ids = rng.normal(size=(4, 2, 20, 20)), rng.integers(1, 12, (4, 7)) * present
    return {
        "CNN": (ConvNet(3, channels=(4, 6), hidden=16), images),
        "MLP": (MLP(3, hidden=16), rng.normal(size=(4, 6))),
        "ViT": (ViT(3, patch=5, width=8, heads=2), images),
        "text transformer": (_Text(), {"input_ids": ids, "attention_mask": present.astype(int)}),
    }


@contextmanager
def _unchanged(module: nn.Module) -> Iterator[None]:
    def facts() -> dict[str, Any]:
        layers = [*module.modules()]
        return {
            "weights or buffers": [value.tolist() for value in module.state_dict().values()],
            "gradients": [parameter.grad is None for parameter in module.parameters()],
            "mode": [layer.training for layer in layers],
            "hooks": [len(hooks) for layer in layers for name, hooks in vars(layer).items() if name.endswith("_hooks")],
            "random state": torch.get_rng_state().tolist(),
        }

    before = facts()
    yield
    for name, after in facts().items():
        _require(after == before[name], f"It changes the module's {name}.")


def _require(holds: Any, message: str) -> None:
    if not holds:
        raise AssertionError(message)
