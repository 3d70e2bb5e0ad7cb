"""How to build a bundled or Hugging Face module, or a tokenizer, again."""

import json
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
    module = None
    if "bundled" in described:
        module = MODELS[described["bundled"]](**decode(described["options"]))
    elif "config" in described and not described["config"]["model_type"].startswith("timm"):
        transformers = import_transformers()
        config = transformers.AutoConfig.for_model(**_harmless(described["config"]))
        attention = described["attention"] if described["attention"] in _ATTENTION else "eager"
        head = getattr(transformers, _HEADS[described["head"]])
        module = head.from_config(config, attn_implementation=attention, trust_remote_code=False)
    if module is None or _layers(module) != described["layers"]:
        raise ValueError(
            f"This model's module, {described['class']}, cannot be rebuilt from the file. Pass its class or an "
            "instance as module=, on the command line as --module, or in a spec as class."
        )
    return module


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
