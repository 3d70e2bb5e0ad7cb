"""A JSON Schema of specs, for editors. It offers names, and leaves the finer checks to `xilskorch check`."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any

from ..augment import AUGMENTATIONS
from ..datasets import DATASETS
from ..explainers import EXPLAINERS
from ..files import SOURCES
from ..methods import METHODS
from ..models import MODELS
from .build import NESTED, TRAIN_KEYS
from .spec import Spec

Schema = dict[str, Any]


def schema() -> Schema:
    whole = Spec.model_json_schema()
    term = _entry(
        [*METHODS, *EXPLAINERS, "penalty", "reward", "auto"], lam={"anyOf": [{"type": "number"}, {"const": "auto"}]}
    )
    xil = {"anyOf": [term, {"type": "array", "items": {"anyOf": [term, {"type": ["array", "number"]}]}}]}
    files = {
        key: value for source in SOURCES.values() for key, value in source.model_json_schema()["properties"].items()
    }
    sections = {
        "data": _entry(
            DATASETS, **_options(DATASETS), **{key: {"title": value["title"]} for key, value in files.items()}
        ),
        "model": _entry(MODELS, **_options(MODELS), pretrained={"type": "string"}, weights={}),
        "train": {
            "type": "object",
            "properties": {key: {} for key in TRAIN_KEYS}
            | {"xil": xil, "augment": _one_or_many(_entry(AUGMENTATIONS))},
            "patternProperties": {f"^({'|'.join(NESTED)})__": {}},
            "additionalProperties": False,
        },
    }
    sections["data"]["anyOf"][1] |= {"additionalProperties": False}
    whole["properties"] |= sections | {"extends": {"type": "string"}}
    whole["$defs"]["Run"]["properties"] |= sections | {"xil": xil}
    whole["$defs"]["Evaluate"]["properties"]["wr"] = _one_or_many(_entry(EXPLAINERS))
    whole["anyOf"] = [{"required": whole.pop("required")}, {"required": ["extends"]}]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **whole}


def _entry(names: Iterable[str], **options: Schema) -> Schema:
    """A name, or a mapping with a name or a class, and options."""
    name = {"enum": sorted(names)}
    return {"anyOf": [name, {"type": "object", "properties": {"name": name, "class": {"type": "string"}, **options}}]}


def _one_or_many(entry: Schema) -> Schema:
    return {"anyOf": [entry, {"type": "array", "items": entry}]}


def _options(table: Mapping[str, Any]) -> dict[str, Schema]:
    return {name: {} for make in table.values() for name in inspect.signature(make).parameters}
