"""An estimator to a file and back."""

import inspect
import json
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import safetensors.torch
from pydantic import TypeAdapter, ValidationError
from safetensors import SafetensorError, safe_open
from sklearn.base import RegressorMixin, clone
from sklearn.utils.validation import check_is_fitted
from skorch.history import History
from torch import Tensor

from .._utils.modules import unwrapped
from .._utils.names import look_up
from .._utils.randomness import seeded
from .._utils.writing import write_whole
from ..data.labels import name_outputs
from ..data.task import TASKS, Task, TaskName
from ..data.task.deciding import note_task
from ..files import Preprocessing
from .recipes import describe_module, describe_tokenizer, later_transformers, rebuild_module, rebuild_tokenizer
from .values import NotStorable, decode, encode
from .weights import with_weights

VERSION = 2  # it adds "task" and pairs of texts. A file with neither is written as version 1, for earlier releases
_KEY = "xilskorch"
_FITTED = (
    *("classes_inferred_", "feature_names_in_", "n_features_in_", "input_key_", "pair_columns_"),
    *("lr_", "seed_", "label_dtype_"),
)
_OF_A_TASK = "classes", "shift", "scale", "spread"
_NOT_PARAMS = "module", "tokenizer", "device", "compile"
_OF_ACCELERATE = "accelerator", "unwrap_after_train", "callbacks__print_log__sink"  # they hold for one launch
_FOR_PREDICTING = "module__", "predict_nonlinearity", "dataset", "iterator_valid"
_PREPROCESSING: TypeAdapter[Any] = TypeAdapter(Preprocessing | None)


def save(net: Any, path: Path) -> None:
    contents = dumps(net)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, contents)


def dumps(net: Any) -> bytes:
    check_is_fitted(net)
    module = unwrapped(net.module_)
    state = module.state_dict()
    others = [name for name, value in state.items() if not isinstance(value, Tensor)]
    if others:
        raise TypeError(f"The module's state {others[0]} is not a tensor, so only a pickle can hold this model.")
    options = {f"module__{name}": value for name, value in net.module_options_.items()}
    given = options | _own_params(net)
    params = _storable(_without_hub_names(given))
    fitted = {name: getattr(net, name) for name in _FITTED if name in vars(net)}
    traits = getattr(net, "traits_", None)
    if traits and traits.takes_ids:
        fitted.pop("n_features_in_", None)  # rows of tokens may have any length
    task = _stored_task(net.task)
    contents = {
        "version": 1 if task is None and "pair_columns_" not in fitted else VERSION,
        "written_by": version("xilskorch"),
        "module": describe_module(module),
        "frozen": [name for name, parameter in module.named_parameters() if not parameter.requires_grad],
        "fast_kernels": traits.fast if traits else net.passed_kernel_trial_,
        "tokenizer": None if net.tokenizer is None else describe_tokenizer(net.tokenizer),
        "preprocessing": _PREPROCESSING.dump_python(net.preprocessing_, mode="json"),
        "params": params,
        "left_out": sorted({*net.left_out_, *(given.keys() - params.keys())}),
        "fitted": {name: encode(value) for name, value in fitted.items()}
        | _storable({"xil_": getattr(net, "xil_", [])}),
        "history": [_storable(epoch | {"batches": []}) for epoch in net.history],
    }
    contents |= {} if task is None else {"task": task}
    tensors = {name: value.detach().cpu().contiguous().clone() for name, value in state.items()}  # some may be tied
    return safetensors.torch.save(tensors, {_KEY: json.dumps(contents)})


def _stored_task(task: Task) -> dict[str, Any] | None:
    if task.name == "classification":
        return None
    return {"name": task.name} | {name: encode(getattr(task, name)) for name in _OF_A_TASK if hasattr(task, name)}


def _own_params(net: Any) -> dict[str, Any]:
    """The parameters that belong in a file. A class that is the default does not."""
    constructors = (inspect.signature(cls).parameters for cls in reversed(type(net).__mro__[:-1]))
    defaults = {name: parameter.default for parameters in constructors for name, parameter in parameters.items()}
    left_aside = _NOT_PARAMS + _OF_ACCELERATE if hasattr(net, "accelerator") else _NOT_PARAMS
    return {
        name: value
        for name, value in net.get_params(deep=False).items()
        if not (name.endswith("_") or name.startswith(("_", "compile__")) or name in left_aside)
        and not (isinstance(value, type) and value is defaults.get(name))
    }


def load(cls: type, path: Path, module: Any, overrides: dict[str, Any]) -> Any:
    contents = _contents(path)
    is_of_numbers = _task_name(contents) == "regression"
    if is_of_numbers != issubclass(cls, RegressorMixin):
        right = "XILRegressor" if is_of_numbers else "XILClassifier"
        raise ValueError(f"The model in {path} {TASKS[_task_name(contents)].in_words}. Use {right}.load.")
    try:
        return _restored(cls, contents, path, module, overrides)
    except (KeyError, ValidationError) as error:
        raise ValueError(f"{path} is damaged: {error!r}. Save the model again.") from error
    except ValueError as error:
        written_with = later_transformers(contents["module"])
        if written_with is None:
            raise
        raise ValueError(f"{path} was saved with transformers {written_with}. Upgrade to that. Here: {error}") from None


def is_saved_model(path: Path) -> bool:
    with suppress(SafetensorError, OSError), safe_open(path, "pt") as file:
        return _KEY in (file.metadata() or {})
    return False


def saved_task(path: Path) -> TaskName:
    return _task_name(_contents(path))


def _task_name(contents: dict[str, Any]) -> TaskName:
    name = contents.get("task", {}).get("name", "classification")
    return look_up("task", name, TASKS).name


def saved_preprocessing(path: Path) -> tuple[Any, Any]:
    """A saved model's steps from files to X, and its classes. Either may be None."""
    contents = _contents(path)
    steps = _PREPROCESSING.validate_python(contents.get("preprocessing"))
    return steps, decode(contents["fitted"].get("classes_inferred_"))


def _contents(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise FileNotFoundError(2, "No such file", str(path))
    if not is_saved_model(path):
        raise ValueError(f"{path} is not a model that XILClassifier.save wrote, or it is cut short. Check the file.")
    with safe_open(path, "pt") as file:
        contents = json.loads(file.metadata()[_KEY])
    if contents.get("version") not in range(1, VERSION + 1):
        raise ValueError(f"{path} has format {contents.get('version')}, which needs a later xilskorch. Upgrade it.")
    return contents


def _restored(cls: type, contents: dict[str, Any], path: Path, module: Any, overrides: dict[str, Any]) -> Any:
    params = _without_hub_names(_decoded(contents["params"], allowed=cls(None).get_params(deep=False))) | overrides
    left_out = [name for name in contents["left_out"] if name not in overrides]
    if "tokenizer" not in params and contents["tokenizer"]:
        params["tokenizer"] = rebuild_tokenizer(contents["tokenizer"])
    with seeded(0):
        options = {key.removeprefix("module__"): params.pop(key) for key in [*params] if key.startswith("module__")}
        is_class = callable(module) and not hasattr(module, "state_dict")
        if is_class:
            module = module(**options)
        else:
            module = rebuild_module(contents["module"]) if module is None else clone(module, safe=False)
        left_out = [name for name in left_out if is_class or not name.startswith("module__")]
        needed = [name for name in left_out if name.startswith(_FOR_PREDICTING)]
        if needed:
            raise ValueError(f"{path} could not hold {needed[0]}, which predictions depend on. Pass it to load.")
        for name, parameter in with_weights(module, safetensors.torch.load_file(path)).named_parameters():
            parameter.requires_grad_(name not in contents["frozen"])
        net = cls(module, **params).initialize()
    net.module_.eval()
    net.module_options_ = options
    vars(net).update({name: decode(value) for name, value in contents["fitted"].items() if name in (*_FITTED, "xil_")})
    if "task" in contents:
        stored = {name: decode(value) for name, value in contents["task"].items() if name in _OF_A_TASK}
        net.task_ = TASKS[_task_name(contents)](**stored)
    if net.task.classes is not None:
        name_outputs(net.module_, net.task.classes)
    note_task(net.module_, net.task)
    net.initialize_optimizer()  # with the rate that lr="auto" chose
    net.history_ = History({key: decode(value) for key, value in epoch.items()} for epoch in contents["history"])
    net.preprocessing_ = _PREPROCESSING.validate_python(contents["preprocessing"])
    net.passed_kernel_trial_, net.left_out_ = bool(contents["fast_kernels"]), tuple(left_out)
    return net


def _without_hub_names(params: dict[str, Any]) -> dict[str, Any]:
    """A file must not decide what a later fit downloads."""
    return {name: value for name, value in params.items() if name != "spread" or value in ("auto", False)}


def _storable(values: dict[str, Any]) -> dict[str, Any]:
    stored = {}
    for name, value in values.items():
        with suppress(NotStorable):
            stored[name] = encode(value)
    return stored


def _decoded(stored: dict[str, Any], allowed: dict[str, Any]) -> dict[str, Any]:
    """Only the estimator's own parameters. A tokenizer's name would be fetched, so it is none of them."""
    names = {*allowed, "callbacks"} - {*_NOT_PARAMS}
    return {
        name: decode(value)
        for name, value in stored.items()
        if name.startswith("module__") or name.split("__")[0] in names
    }
