"""How a table was written."""

import codecs
from typing import Annotated, Literal

from pydantic import AfterValidator

from ..._utils.strict import Strict
from ..text import UTF_8


def _encoding_named(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError(f"There is no encoding {name!r}. Usual ones are utf-8, cp1252 and utf-16.") from None
    return codecs.lookup(name).name.removesuffix("-sig")


Decimal = Literal[".", ","] | None


class Dialect(Strict):
    """What is None is taken from the file, where that shows it."""

    header: bool | None = None
    encoding: Annotated[str, AfterValidator(_encoding_named)] = UTF_8
    sheet: str | None = None
    separator: Literal[",", ";", "\t", "|"] | None = None
    decimal: Decimal = None
    day_first: bool | None = None
