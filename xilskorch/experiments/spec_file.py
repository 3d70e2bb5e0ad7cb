"""Spec files: where they are, and YAML read the way people mean it."""

import math
import re
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

import yaml

from .._utils.names import canonical, unknown

_PACKAGE = Path(__file__).parent.parent
# A wheel has the specs inside the package, and a checkout beside it.
BUNDLED = _PACKAGE / "specs" if (_PACKAGE / "specs").is_dir() else _PACKAGE.parent / "specs"

MOST_BYTES, MOST_VALUES, MOST_DEPTH = 2**17, 100_000, 50


class SpecError(ValueError):
    """A spec that cannot run. The message starts with the path of the key at fault."""


def bundled_specs() -> dict[str, Path]:
    return {path.stem: path for path in sorted(BUNDLED.glob("*.yaml"))}


def find_spec(name: str) -> Path:
    if Path(name).is_file():
        return Path(name)
    bundled = bundled_specs()
    if canonical(name) in bundled:
        return bundled[canonical(name)]
    raise SpecError(f"There is no file {name}. {unknown('bundled spec', Path(name).stem, bundled)}")


def read_spec(path: Path, overrides: Sequence[str] = (), limited: bool = True) -> dict[str, Any]:
    """The spec's contents, with overrides such as `train.max_epochs=2` applied.

    A spec that was written out with all its runs is not `limited`, since it may be larger than any that is typed.
    """
    contents = _extended(path, ()) if limited else yaml.safe_load(path.read_bytes())
    for override in overrides:
        dotted, equals, value = override.partition("=")
        if not equals:
            raise SpecError(f"--set {override}: Write key.path=value, such as train.max_epochs=2.")
        contents = _with_value(contents, dotted.strip().split("."), _parse(value, f"--set {dotted}"), dotted)
    return contents


def _extended(path: Path, heirs: tuple[Path, ...]) -> dict[str, Any]:
    if path.stat().st_size > MOST_BYTES:
        raise SpecError(f"{path}: A spec may have at most {MOST_BYTES // 1024} KB. Is this the right file?")
    contents = _parse(path.read_bytes(), str(path))
    if not isinstance(contents, dict):
        raise SpecError(f"{path}: A spec is a mapping with at least the keys data and model.")
    name = contents.pop("extends", None)
    if name is None:
        return contents
    base, heirs = path.parent / str(name), (*heirs, path.resolve())
    try:
        base = base if base.is_file() else find_spec(str(name))
    except SpecError as error:
        raise SpecError(f"extends: {error}") from None
    if base.resolve() in heirs or base.resolve().parent not in (path.resolve().parent, BUNDLED.resolve()):
        raise SpecError("extends: Name a bundled spec, or another spec in this folder that does not extend this one.")
    return _laid_over(_extended(base, heirs), contents)


def _laid_over(base: Any, upper: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(upper, dict)):
        return upper
    return base | {key: _laid_over(base.get(key), value) for key, value in upper.items()}


def _with_value(section: Any, keys: list[str], value: Any, dotted: str) -> Any:
    """A changed copy, because YAML anchors may share a section between runs."""
    if not keys:
        return value
    section = section or {}
    if not isinstance(section, dict):
        raise SpecError(f"--set {dotted}: {section!r} has no key {keys[0]!r}. Set it as a whole.")
    return {**section, keys[0]: _with_value(section.get(keys[0]), keys[1:], value, dotted)}


def _parse(text: bytes | str, source: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise SpecError(f"{source}{line}: This is not valid YAML: {error.problem}.") from None
    except yaml.YAMLError:
        raise SpecError(f"{source}: This is not text in UTF-8. Save it with that encoding.") from None


class _Loader(yaml.SafeLoader):
    """Reads scalars by YAML 1.2, where 1e-3 is a number, 010 is ten and `no` is a word. Refuses repeated keys."""

    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Count each node's values with its aliases written out, before anything is built from it."""
        event, self.depth = self.peek_event(), self.depth + 1
        node: Any = super().compose_node(parent, index) if self.depth <= MOST_DEPTH else None
        self.depth -= 1
        if node and not isinstance(event, yaml.AliasEvent):
            children = node.value if isinstance(node, yaml.CollectionNode) else ()
            parts = (part for child in children for part in (child if isinstance(child, tuple) else [child]))
            node.size = 1 + sum(part.size for part in parts)
        if getattr(node, "size", math.inf) > MOST_VALUES:  # an alias inside its own anchor has no size yet
            problem = f"a spec may hold {MOST_VALUES:,} values, counting each alias in full, in {MOST_DEPTH} levels"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value!r} is repeated", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?\d[\d_]*",
    "float": r"[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?|[-+]?\.inf|\.nan",
    "merge": r"<<",
}
_Loader.yaml_implicit_resolvers = {}
for _tag, _pattern in _SCALARS.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)
_Loader.add_constructor("tag:yaml.org,2002:int", lambda loader, node: int(node.value))
