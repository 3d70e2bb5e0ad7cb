"""Settings that refuse an unknown key, and name the key at fault."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from .names import unknown


class BadKey(ValueError):
    """An error that the setting `key` caused."""

    def __init__(self, key: Any, message: str) -> None:
        super().__init__(message)
        self.key = key


@contextmanager
def blaming(key: str) -> Iterator[None]:
    try:
        yield
    except BadKey:
        raise
    except ValueError as error:
        raise BadKey(key, str(error)) from error


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        """Name the nearest key for a wrong one. A key with nothing after it keeps its default."""
        given = {} if given is None else given
        if not isinstance(given, dict):
            return given
        for key in given:
            if key not in cls.model_fields:
                raise BadKey(key, unknown("key", key, cls.model_fields))
        return {key: value for key, value in given.items() if value is not None}


def describe(error: Any) -> str:
    """One of pydantic's errors, after the path of its key."""
    cause = error.get("ctx", {}).get("error")
    keys = [key for key in error["loc"] if key not in _TYPES and "[" not in str(key)]  # a union adds its member's name
    path = ".".join(map(str, [*keys, *([cause.key] if isinstance(cause, BadKey) else [])]))
    if error["type"] == "missing":
        return f"{path}: This key is required."
    otherwise = f"{error['msg']}, but got {error['input']!r}."
    return f"{path}: {cause or otherwise}"


_TYPES = "str", "int", "float", "bool", "constrained-int", "constrained-float"
