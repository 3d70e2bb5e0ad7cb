"""How to build a bundled or Hugging Face module, or a tokenizer, again."""

import json
import re
from importlib import import_module
from importlib.metadata import version
from typing import Any

from torch import nn

from .._utils.extras import import_transformers
from ..data.tokenizer import as_hugging_face
from ..models import MODELS
from .values import decode, encode

_HEADS = {"text": "AutoModelForSequenceClassification", "images": "AutoModelForImageClassification"}
# With these, transformers would fetch or import code that a configuration names.
_NEVER_READ = "auto_map", "custom_pipelines", "quantization_config", "backbone", "pretrained_backbone"
_ATTENTION = "eager", "sdpa"
_TOKENIZER_OPTIONS = "model_max_length", "model_input_names", "truncation_side", "padding_side"


def describe_module(module: nn.Module) -> dict[str, Any]:
    described = {"class": type(module).__name__, "layers": _layers(module)}
    names = [name for name in MODELS if MODELS[name] is type(module)]
    if names and hasattr(module, "options"):
        return described | {"bundled": names[0], "options": encode(module.options)}
    if type(module).__module__.startswith("transformers."):
        config: Any = module.config
        head = "images" if "Image" in type(module).__name__ else "text"
        contents = json.loads(config.to_json_string(use_diff=False))
        return described | {"head": head, "config": contents, "attention": config._attn_implementation}
    return described


def rebuild_module(described: dict[str, Any]) -> nn.Module:
    module: nn.Module | None = None
    if "bundled" in described:
        module = MODELS[described["bundled"]](**decode(described["options"]))
    elif "config" in described and _needs_no_download(described["config"]):
        module = _from_config(described)
    if module is None or not _has_same_layers(module, described):
        raise ValueError(
            f"This model's module, {described['class']}, cannot be rebuilt from the file. Pass its class or an "
            "instance as module=, on the command line as --module, or in a spec as class."
        )
    return module


def later_transformers(described: dict[str, Any]) -> str | None:
    """The release that a module was saved with, if it is later than this one, which cannot know its names."""
    saved = described.get("config", {}).get("transformers_version")

    def numbers(release: str) -> list[int]:
        return [*map(int, re.findall(r"\d+", release)[:2])]

    return saved if saved and numbers(saved) > numbers(version("transformers")) else None


def _from_config(described: dict[str, Any]) -> nn.Module:
    transformers, options = import_transformers(), _harmless(described["config"])
    options["architectures"] = [described["class"]]  # it chooses among a family's heads
    if "BigBirdSelfAttention" in described["layers"]:  # it exchanges its own layers when it meets a short text
        options["attention_type"] = "original_full"
    attention = described["attention"] if described["attention"] in _ATTENTION else "eager"
    head = getattr(transformers, _HEADS[described["head"]])
    config = transformers.AutoConfig.for_model(**options)
    return head.from_config(config, attn_implementation=attention, trust_remote_code=False)


def _needs_no_download(config: dict[str, Any]) -> bool:
    """timm fetches an architecture that is named like hf-hub:owner/name, and some arguments name files."""
    if not config["model_type"].startswith("timm"):
        return True
    arguments = config.get("model_args") or {}
    names_files = any(word in key for key in arguments for word in ("pretrained", "checkpoint", "cache"))
    return re.fullmatch(r"[\w.]+", str(config.get("architecture"))) is not None and not names_files


def _has_same_layers(module: nn.Module, described: dict[str, Any]) -> bool:
    """Releases of transformers arrange a model differently. Its weights must fit anyway, so the rest is compared."""
    built, saved = _layers(module), described["layers"]
    if "config" not in described or described["config"].get("transformers_version") == version("transformers"):
        return built == saved
    homes = nn.modules.activation, nn.modules.pooling, import_module("transformers.activations")
    without_weights = {name for home in homes for name in vars(home)} - {"Module", "Softmax"}
    return without_weights.intersection(built) == without_weights.intersection(saved)


def describe_tokenizer(given: Any) -> dict[str, Any]:
    tokenizer = as_hugging_face(given)
    kept = {name: getattr(tokenizer, name) for name in _TOKENIZER_OPTIONS}
    special = {name: token for name, token in tokenizer.special_tokens_map.items() if isinstance(token, str)}
    return {"backend": tokenizer.backend_tokenizer.to_str(), "special": special, **kept}


def rebuild_tokenizer(described: dict[str, Any]) -> Any:
    transformers = import_transformers()
    from tokenizers import Tokenizer as Backend

    options = {name: described[name] for name in _TOKENIZER_OPTIONS if name in described}
    special = {name: token for name, token in described["special"].items() if name.endswith("_token")}
    backend = Backend.from_str(described["backend"])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **options, **special)


def _layers(module: nn.Module) -> list[str]:
    """The kinds of its layers, which show whether a module was changed after it was built."""
    return [type(layer).__name__.removeprefix("Lazy") for layer in module.modules()]


def _harmless(config: Any) -> Any:
    if not isinstance(config, dict):
        return config
    dropped = [key for key in config if key in _NEVER_READ or key.startswith("_") or key.endswith("implementation")]
    return {key: _harmless(value) for key, value in config.items() if key not in dropped}
