"""Packages that the core runs without."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import requires
from importlib.util import find_spec
from types import ModuleType


def import_transformers() -> ModuleType:
    try:
        import transformers
    except ImportError:
        raise _missing("transformers", ["transformers"]) from None
    return transformers


@contextmanager
def quiet_transformers() -> Iterator[ModuleType]:
    """Its report on each new head would break up a progress bar. After the block it is as talkative as before."""
    transformers = import_transformers()
    logging = transformers.logging
    verbosity, had_progress_bar = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield transformers
    finally:
        logging.set_verbosity(verbosity)
        if had_progress_bar:
            logging.enable_progress_bar()


def require(extra: str, *packages: str) -> None:
    missing = [name for name in packages if not find_spec(name)]
    if missing:
        raise _missing(extra, missing)


def _missing(extra: str, packages: list[str]) -> ImportError:
    """The command names the extra's own requirements, so that it works however xilskorch was installed."""
    entries = (entry.partition("; ") for entry in requires("xilskorch") or ())
    wanted = " ".join(f'"{requirement}"' for requirement, _, marker in entries if extra in marker)
    return ImportError(f"This needs {' and '.join(packages)}, of the extra {extra}. Run: pip install {wanted}")
