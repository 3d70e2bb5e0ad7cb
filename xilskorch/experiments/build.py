"""A spec as constructor calls. Every error names the key that caused it."""

import importlib
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np
import skorch.callbacks
import torch
from pydantic import PositiveInt
from skorch import NeuralNet
from skorch.dataset import ValidSplit

from .._utils.extras import import_transformers, quiet_transformers
from .._utils.names import canonical, look_up, typed, unknown
from .._utils.randomness import seeded
from ..augment import AUGMENTATIONS
from ..callbacks import OneCycle
from ..data.split import Split
from ..data.task import TASKS, TaskName
from ..datasets import DATASETS
from ..estimators.by_task import estimator_for, load_model
from ..estimators.with_terms import XILEstimator
from ..explainers import EXPLAINERS, Explainer, with_map
from ..methods import METHODS, Penalty, Reward
from ..models import MODELS, pretrained
from ..refills.spreading import check_spread
from ..storage import is_saved_model, with_weights
from ..training.terms import parse_terms
from .spec import Section, Spec
from .spec_file import SpecError

KeyPath = Callable[[str | None], str]  # where in the spec a section, or one of its keys, was written
_BATCH_FOR_FILES, _STEPS_FOR_TABLES = 32, 400
NESTED = ("module", "optimizer", "criterion", "iterator_train", "iterator_valid", "callbacks", "xil")


def _train_keys(task: TaskName) -> set[str]:
    names = {*inspect.signature(NeuralNet).parameters, *inspect.signature(estimator_for(task)).parameters}
    names |= set() if task == "regression" else {"classes"}
    return names - {"module", "kwargs", "random_state", "iterator_train", "iterator_valid", "dataset"}


TRAIN_KEYS = sorted(_train_keys("classification") | _train_keys("regression"))
_TRAIN_TYPES = {
    "max_epochs": PositiveInt,
    "batch_size": int,
    "warm_start": bool,
    "compile": bool,
    "rescale": bool,
    "mixed_precision": bool | Literal["auto"],
    "scale_targets": bool | Literal["auto"],
}


@contextmanager
def spec_errors_at(path: str) -> Iterator[None]:
    """Report an error in the block as a fault of the spec's key `path`."""
    try:
        yield
    except SpecError:
        raise
    except (
        ValueError,
        TypeError,
        OSError,
        ImportError,
        AttributeError,
        RuntimeError,
        AssertionError,
        SyntaxError,
        NameError,
    ) as error:
        raise SpecError(f"{path}: {error}") from error


@contextmanager
def importing_from(folder: Path) -> Iterator[None]:
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))


def build_net(spec: Spec, run: str, seed: int, train: Split) -> XILEstimator:
    settings = spec.settings(run)
    module, params = _module(dict(settings.model), paths(spec, run, "model"), train, seed)
    if train.preprocessing:
        is_large = np.prod(train.X.shape[2:]) > 160**2  # 32 of these take a ResNet-18's revision past 4 GB
        params["batch_size"] = _BATCH_FOR_FILES // (2 if is_large else 1)
    if train.modality.kind == "table":  # ten epochs of a small table are too few steps
        params["max_epochs"] = int(np.clip(_STEPS_FOR_TABLES * _BATCH_FOR_FILES // len(train), 10, 100))
    path = paths(spec, run, "train")
    params |= {key: parameter(key, value, path(key)) for key, value in settings.train.items()}
    xil = parameter("xil", settings.xil, path("xil") if spec.runs[run].xil is None else f"{spec.origin(run)}.xil")
    net = estimator_for(train.task)(module, xil=xil, random_state=seed, verbose=0)
    if train.task != "classification" and params.get("train_split"):
        params["train_split"].stratified = False
    for key, value in params.items():
        with spec_errors_at(path(key)):
            if key in TRAIN_KEYS and key not in _train_keys(train.task):
                raise ValueError(f"It does not apply to a model that {TASKS[train.task].in_words}. Leave it out.")
            net.set_params(**{key: value}) if key.startswith("xil__") else setattr(net, key, value)
    for prefix in ("optimizer", "criterion", "iterator_train", "iterator_valid"):
        check_options(getattr(net, prefix), net.get_params_for(prefix), paths(spec, run, "train", f"{prefix}__"))
    return net


def _module(options: Section, path: KeyPath, train: Split, seed: int) -> tuple[Any, dict[str, Any]]:
    """The estimator's `module`, and the parameters that come with it."""
    weights = options.pop("weights") if isinstance(options.get("weights"), str) else None
    module, params = None, dict[str, Any]()
    if "pretrained" in options:
        name = str(options.pop("pretrained"))
        with spec_errors_at(path("pretrained")):
            import_transformers().AutoConfig.from_pretrained(name)
        check_options(lambda: None, options, path)
        module, options = _quietly_pretrained, {"name": name, "n_classes": _count_outputs(train)}
        options |= {} if train.task == "classification" else {"task": train.task}
        params = {"tokenizer": name} if train.modality.kind == "text" else {}
    elif options or not weights:
        module = choose("model", options, MODELS, path)
        if weights and not Path(weights).is_file() and "weights" in inspect.signature(module).parameters:
            options["weights"], weights = weights, None  # the constructor's own, such as the name of a set
        check_options(module, options, path)
    if not weights:
        return module, params | {f"module__{key}": value for key, value in options.items()}
    with spec_errors_at(path("weights")), seeded(seed):
        if not Path(weights).is_file():
            raise ValueError(f"There is no file {weights} beside the spec.")
        instance = module(**options) if module else None
        if instance is not None and not is_saved_model(Path(weights)):
            return with_weights(instance, Path(weights)), params | {"module_options_": options}
        saved = load_model(Path(weights), instance)
        if saved.task.name != train.task:
            raise ValueError(
                f"This model {saved.task.in_words}, but the data is for one that {TASKS[train.task].in_words}."
            )
    params |= {"tokenizer": saved.tokenizer, "module_options_": options}
    return saved.module_, params if train.task == "regression" else params | {"classes": saved.task.classes}


def _count_outputs(train: Split) -> int:
    return len(np.unique(train.y)) if train.task == "classification" else np.asarray(train.y)[0].size


def _quietly_pretrained(name: str, n_classes: int, task: TaskName | None = None) -> torch.nn.Module:
    with quiet_transformers():
        return pretrained(name, n_classes, task)


def parameter(key: str, value: Any, path: str) -> Any:
    """The Python value of one of `XILClassifier`'s parameters."""
    prefix, nested, _ = key.partition("__")
    with spec_errors_at(path):
        if nested and prefix not in NESTED:
            raise ValueError(unknown("prefix", prefix, NESTED))
        if not nested and key not in TRAIN_KEYS:
            hint = " Seeds go under seeds." if key == "random_state" else ""
            raise ValueError(unknown("key", key, TRAIN_KEYS) + hint)
        if key in _TRAIN_TYPES:
            return typed(value, _TRAIN_TYPES[key])
        if key == "xil":
            terms = [value] if isinstance(value, dict) else value
            xil = [_term(term, f"{path}.{i}") for i, term in enumerate(terms)] if _lists_terms(terms) else terms
            parse_terms(xil)
            return xil
        if key == "spread":
            return check_spread(value)
        if key == "optimizer":
            return _class_named(key, value, torch.optim)
        if key == "criterion":
            return _class_named(key, value, torch.nn.modules.loss)
        if key == "train_split" and value:
            return ValidSplit(typed(value, int | float), stratified=True)
        if key == "augment" and value:
            steps = value if isinstance(value, list) else [value]
            return [_instance("augmentation", step, AUGMENTATIONS, f"{path}.{i}") for i, step in enumerate(steps)]
        if key == "callbacks":
            return [_instance("callback", entry, _CALLBACKS, f"{path}.{i}") for i, entry in enumerate(value)]
    return value


def build_explainers(spec: Spec) -> dict[str, Explainer]:
    explainers = {}
    for number, entry in enumerate(spec.evaluate.wr):
        path = f"evaluate.wr.{number}"
        with spec_errors_at(path):
            explainer = with_map(entry if isinstance(entry, str) else _instance("explainer", entry, EXPLAINERS, path))
            if explainer.name in explainers:
                raise ValueError(f"{explainer.name} is listed twice, but has one column in the results.")
        explainers[explainer.name] = explainer
    return explainers


def _lists_terms(xil: Any) -> bool:
    return isinstance(xil, list) and not (len(xil) == 2 and isinstance(xil[1], int | float))


def _term(term: Any, path: str) -> Any:
    if isinstance(term, dict):
        options = {key: value for key, value in term.items() if key != "lam"}
        term = _method(options, path), term.get("lam", "auto")
    with spec_errors_at(path):
        parse_terms([term])
    return term


def _method(options: Section, path: str) -> Any:
    """A method. An explainer, under `name` or `explainer`, stands with its options for a `Penalty` or `Reward`."""
    if canonical(str(options.get("name"))) in EXPLAINERS and "compare" in options:
        explainer = {key: value for key, value in options.items() if key != "compare"}
        options = {"name": "penalty", "explainer": explainer, "compare": options["compare"]}
    if isinstance(options.get("explainer"), dict):
        options["explainer"] = _instance("explainer", options["explainer"], EXPLAINERS, f"{path}.explainer")
    return _instance(
        "method", options, METHODS | EXPLAINERS | {"penalty": Penalty, "reward": Reward}, path, also=("lam",)
    )


def _instance(kind: str, entry: Any, table: Mapping[str, Any], where: str, also: tuple[str, ...] = ()) -> Any:
    """An object from `name`, `{name: ..., option: ...}` or `{class: ..., option: ...}`."""

    def path(key: str | None) -> str:
        return f"{where}.{key}" if key else where

    with spec_errors_at(where):
        options = {"name": entry} if isinstance(entry, str) else dict(entry)
        cls = choose(kind, options, table, path)
        check_options(cls, options, path, also)
        return cls(**options)


def choose(kind: str, options: Section, table: Mapping[str, Any], path: KeyPath) -> Any:
    """Take `name` or `class` out of the options, and return what it stands for."""
    selectors = ["name"] if table is DATASETS else ["name", "class"]
    given = [key for key in selectors if key in options]
    if len(given) != 1:
        strays = [] if given else list(options)
        hint = f" {unknown('key', strays[0], selectors)}" if strays else ""
        raise SpecError(f"{path(strays[0] if strays else None)}: Give one of {' or '.join(selectors)}.{hint}")
    with spec_errors_at(path(given[0])):
        name = str(options.pop(given[0]))
        return import_class(name) if given == ["class"] else look_up(kind, name, table)


def check_options(target: Any, options: Section, path: KeyPath, also: tuple[str, ...] = ()) -> None:
    parameters = inspect.signature(target).parameters
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    is_ours = target.__module__.startswith("xilskorch.")
    for key, value in options.items():
        with spec_errors_at(path(key)):
            if key not in parameters and not takes_any:
                raise ValueError(unknown("key", key, [*also, *parameters]))
            if is_ours:
                options[key] = typed(value, parameters[key].annotation)


def import_class(dotted: str) -> Any:
    module_name, _, name = dotted.rpartition(".")
    if not module_name:
        raise ValueError(f"Write {dotted!r} with its module, such as mine.{dotted} for mine.py beside the spec.")
    module = importlib.import_module(module_name)
    if not hasattr(module, name):
        raise ValueError(
            unknown(f"class in {module_name}:", name, [n for n, v in vars(module).items() if isinstance(v, type)])
        )
    return getattr(module, name)


def _classes(module: Any) -> dict[str, type]:
    return {canonical(name): value for name, value in vars(module).items() if isinstance(value, type)}


_CALLBACKS = _classes(skorch.callbacks) | {"one_cycle": OneCycle}


def _class_named(kind: str, name: Any, module: Any) -> Any:
    return import_class(name) if "." in str(name) else look_up(kind, str(name), _classes(module))


def paths(spec: Spec, run: str, section: str, prefix: str = "") -> KeyPath:
    return lambda key: spec.path_of(run, section, key and prefix + key)
