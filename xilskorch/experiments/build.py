"""A spec as constructor calls. Every error names the key that caused it."""

import importlib
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
import skorch.callbacks
import torch
from pydantic import PositiveInt
from skorch import NeuralNet
from skorch.dataset import ValidSplit

from ..callbacks import OneCycle
from ..classifier import XILClassifier
from ..datasets import DATASETS, Split
from ..explainers import EXPLAINERS, Explainer, with_map
from ..extras import import_transformers
from ..feedback import is_text
from ..methods import METHODS, Penalty, Reward, parse_terms
from ..models import MODELS, pretrained
from ..names import canonical, look_up, typed, unknown
from .files import SpecError
from .spec import Section, Spec

_NESTED = ("module", "optimizer", "criterion", "iterator_train", "iterator_valid", "callbacks", "xil")
_TRAIN_KEYS = sorted(
    {*inspect.signature(NeuralNet).parameters, *inspect.signature(XILClassifier).parameters, "classes"}
    - {"module", "kwargs", "random_state", "iterator_train", "iterator_valid", "dataset"}
)
_TRAIN_TYPES = {
    "max_epochs": PositiveInt,
    "batch_size": int,
    "warm_start": bool,
    "compile": bool,
    "mixed_precision": bool,
}


@contextmanager
def at(path: str) -> Iterator[None]:
    """Report an error in the block as a fault of the spec's key `path`."""
    try:
        yield
    except SpecError:
        raise
    except (ValueError, TypeError, OSError, ImportError, AttributeError, RuntimeError, AssertionError) as error:
        raise SpecError(f"{path}: {error}") from error


def load_data(spec: Spec, run: str, seed: int) -> tuple[Split, Split]:
    options = dict(spec.settings(run).data)
    path = _paths(spec, run, "data")
    load = _choose("data set", options, DATASETS, path)
    _check_options(load, options, path)
    with at(path(None)):
        return _load(load, tuple(({"random_state": seed} | options).items()))


@lru_cache(maxsize=2)
def _load(load: Callable[..., tuple[Split, Split]], options: tuple[tuple[str, Any], ...]) -> tuple[Split, Split]:
    return load(**dict(options))


def build_net(spec: Spec, run: str, seed: int) -> XILClassifier:
    settings = spec.settings(run)
    options, path = dict(settings.model), _paths(spec, run, "model")
    params: dict[str, Any] = {}
    if "pretrained" in options:
        train, name = load_data(spec, run, seed)[0], str(options.pop("pretrained"))
        with at(path("pretrained")):
            _quiet_transformers().AutoConfig.from_pretrained(name)
        _check_options(lambda: None, options, path)
        module, options = pretrained, {"name": name, "n_classes": len(np.unique(train.y))}
        params = {"tokenizer": name} if is_text(train.X) else {}
    else:
        module = _choose("model", options, MODELS, path)
        _check_options(module, options, path)
    path = _paths(spec, run, "train")
    params |= {key: parameter(key, value, path(key)) for key, value in settings.train.items()}
    xil = parameter("xil", settings.xil, path("xil") if spec.runs[run].xil is None else f"runs.{run}.xil")
    net = XILClassifier(
        module, xil=xil, random_state=seed, verbose=0, **{f"module__{k}": v for k, v in options.items()}
    )
    for key, value in params.items():
        with at(path(key)):
            net.set_params(**{key: value}) if key.startswith("xil__") else setattr(net, key, value)
    for prefix in ("optimizer", "criterion", "iterator_train", "iterator_valid"):
        _check_options(getattr(net, prefix), net.get_params_for(prefix), _paths(spec, run, "train", f"{prefix}__"))
    return net


def _quiet_transformers() -> Any:
    """Its report on each new head would break up the progress bar."""
    transformers = import_transformers()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def parameter(key: str, value: Any, path: str) -> Any:
    """The Python value of one of `XILClassifier`'s parameters."""
    prefix, nested, _ = key.partition("__")
    with at(path):
        if nested and prefix not in _NESTED:
            raise ValueError(unknown("prefix", prefix, _NESTED))
        if not nested and key not in _TRAIN_KEYS:
            raise ValueError(unknown("key", key, _TRAIN_KEYS) + " Seeds go under seeds." * (key == "random_state"))
        if key in _TRAIN_TYPES:
            return typed(value, _TRAIN_TYPES[key])
        if key == "xil":
            terms = [value] if isinstance(value, dict) else value
            xil = [_term(term, f"{path}.{i}") for i, term in enumerate(terms)] if _lists_terms(terms) else terms
            parse_terms(xil)
            return xil
        if key == "optimizer":
            return _class_named(key, value, torch.optim)
        if key == "criterion":
            return _class_named(key, value, torch.nn.modules.loss)
        if key == "train_split" and value:
            return ValidSplit(typed(value, int | float), stratified=True)
        if key == "callbacks":
            return [_instance("callback", entry, _CALLBACKS, f"{path}.{i}") for i, entry in enumerate(value)]
    return value


def build_explainers(spec: Spec) -> dict[str, Explainer]:
    explainers = {}
    for number, entry in enumerate(spec.evaluate.wr):
        with at(path := f"evaluate.wr.{number}"):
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
    with at(path):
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

    with at(where):
        options = {"name": entry} if isinstance(entry, str) else dict(entry)
        cls = _choose(kind, options, table, path)
        _check_options(cls, options, path, also)
        return cls(**options)


def _choose(kind: str, options: Section, table: Mapping[str, Any], path: Callable[[str | None], str]) -> Any:
    """Take `name` or `class` out of the options, and return what it stands for."""
    selectors = ["name"] if table is DATASETS else ["name", "class"]
    given = [key for key in selectors if key in options]
    if len(given) != 1:
        strays = [] if given else list(options)
        hint = f" {unknown('key', strays[0], selectors)}" if strays else ""
        raise SpecError(f"{path(strays[0] if strays else None)}: Give one of {' or '.join(selectors)}.{hint}")
    with at(path(given[0])):
        name = str(options.pop(given[0]))
        return _import(name) if given == ["class"] else look_up(kind, name, table)


def _check_options(
    target: Any, options: Section, path: Callable[[str | None], str], also: tuple[str, ...] = ()
) -> None:
    parameters = inspect.signature(target).parameters
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    is_ours = target.__module__.startswith("xilskorch.")
    for key, value in options.items():
        with at(path(key)):
            if key not in parameters and not takes_any:
                raise ValueError(unknown("key", key, [*also, *parameters]))
            if is_ours:
                options[key] = typed(value, parameters[key].annotation)


def _import(dotted: str) -> Any:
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
    return _import(name) if "." in str(name) else look_up(kind, str(name), _classes(module))


def _paths(spec: Spec, run: str, section: str, prefix: str = "") -> Callable[[str | None], str]:
    return lambda key: spec.path_of(run, section, key and prefix + key)
