"""What a spec's models depend on, and what has changed of that since they were trained."""

import json
from pathlib import Path, PureWindowsPath
from typing import Any

from ..experiments.spec import PATHS, Spec

Settings = dict[str, Any]
_OF_MARKS = "masks", "boxes", "box_units", "marks", "drawn_on", "irrelevant", "relevant", "swap"


def settings_of(spec: Spec) -> Settings:
    sections = {"data": spec.data, "model": spec.model, "train": spec.train, "seed": spec.seeds[0]}
    return json.loads(json.dumps(sections, default=str)) | {"weights": weights_stamp(spec)}


def weights_stamp(spec: Spec) -> list[int] | None:
    """It changes when the file is replaced."""
    weights = spec.model.get("weights")
    found = Path(weights).stat() if isinstance(weights, str) and Path(weights).is_file() else None
    return None if found is None else [found.st_size, found.st_mtime_ns]


def changed_keys(stored: Settings, now: Settings) -> list[str]:
    """Such as "data.size". Marks do not count, nor does the folder that a file lies in."""
    changed = []
    for name, old in stored.items():
        if name in PATHS:
            before, after = (_comparable(section, PATHS[name]) for section in (old, now[name]))
            changed += [f"{name}.{key}" for key in before | after if before.get(key) != after.get(key)]
        elif old != now[name]:
            changed.append("model.weights" if name == "weights" else name)
    return [*dict.fromkeys(changed)]


def _comparable(section: Settings, path_keys: tuple[str, ...]) -> Settings:
    def without_folder(value: Any) -> Any:
        if isinstance(value, dict):
            return _comparable(value, path_keys)
        is_path = isinstance(value, str) and (value.startswith("/") or PureWindowsPath(value).is_absolute())
        return PureWindowsPath(value).name if is_path else value  # it takes either kind of slash

    kept = {key: value for key, value in section.items() if key not in _OF_MARKS}
    return {key: without_folder(value) if key in path_keys else value for key, value in kept.items()}
