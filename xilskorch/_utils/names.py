"""Things that users pick by name, and the errors for names that do not exist."""

import dataclasses
import difflib
import inspect
import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, Self

from pydantic import ConfigDict, TypeAdapter, ValidationError


def canonical(name: str) -> str:
    return name.strip().lower().replace("-", "_")


def unknown(kind: str, name: object, valid: Iterable[str]) -> str:
    """The message for a wrong name: the nearest valid one, then all of them if they are few."""
    choices = list(valid)
    message = f"Unknown {kind} {name!r}."
    nearest = difflib.get_close_matches(str(name).lower(), choices, n=1, cutoff=0.5)
    if nearest:
        message += f" Did you mean {nearest[0]!r}?"
    if not choices:
        return f"{message} There are none to choose from."
    shown = choices if len(choices) <= 40 else [*choices[:40], "..."]
    return f"{message} Choose from: {', '.join(shown)}."


def look_up[T](kind: str, name: str, table: Mapping[str, T]) -> T:
    if canonical(name) not in table:
        raise ValueError(unknown(kind, name, table))
    return table[canonical(name)]


def summary(thing: object) -> str:
    """The first line of a docstring."""
    return (inspect.getdoc(thing) or "").partition("\n")[0]


def typed(value: Any, annotation: Any, context: str = "") -> Any:
    """The value as one of the annotated type."""
    try:
        return _adapter(annotation).validate_python(value)
    except ValidationError as error:
        raise ValueError(f"{context}{error.errors()[0]['msg']}, but got {value!r}.") from None


@cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation, config=ConfigDict(arbitrary_types_allowed=True))


class Named:
    """A method or an explainer. Its options are its constructor's arguments, kept as attributes."""

    name: str
    listed = True  # whether it can be picked by name

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", cls.__name__).lower()

    def __post_init__(self) -> None:
        """Check the options of a built-in dataclass against their types."""
        for field in dataclasses.fields(self) if self._is_built_in() else ():  # type: ignore[arg-type]
            value = getattr(self, field.name)
            if value is not field.default:
                vars(self)[field.name] = typed(value, field.type, f"{self.name}'s {field.name}: ")

    @classmethod
    def _is_built_in(cls) -> bool:
        return cls.__module__.startswith("xilskorch.")

    @classmethod
    def catalogue(cls) -> dict[str, type[Self]]:
        """The built-in subclasses by name."""
        found = {}
        for child in cls.__subclasses__():
            is_public = child.listed and not (child.__name__.startswith("_") or inspect.isabstract(child))
            if child._is_built_in() and is_public:
                found[child.name] = child
            found |= child.catalogue()
        return found

    @property
    def options(self) -> dict[str, Any]:
        names = inspect.signature(type(self)).parameters
        return {name: getattr(self, name) for name in names if hasattr(self, name)}

    def with_options(self, **changes: Any) -> Self:
        """A copy with other options."""
        for option in changes.keys() - self.options.keys():
            raise ValueError(unknown(f"option of {self.name}:", option, self.options))
        return type(self)(**self.options | changes)

    def __eq__(self, other: object) -> bool:
        """Options that hold data are equal only if they are the same object."""
        if not isinstance(other, Named) or type(other) is not type(self):
            return False
        pairs = zip(self.options.values(), other.options.values(), strict=True)
        return all(a is b or (isinstance(a, _PLAIN) and isinstance(b, _PLAIN) and a == b) for a, b in pairs)

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self.options.items())})"


_PLAIN = str, int, float, Named
