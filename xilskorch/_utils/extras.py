"""Packages that the core runs without."""

from importlib.metadata import requires
from importlib.util import find_spec
from types import ModuleType


def import_transformers() -> ModuleType:
    try:
        import transformers
    except ImportError:
        raise _missing("transformers", ["transformers"]) from None
    return transformers


def quiet_transformers() -> ModuleType:
    """Its report on each new head would break up a progress bar."""
    transformers = import_transformers()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def require(extra: str, *packages: str) -> None:
    if missing := [name for name in packages if not find_spec(name)]:
        raise _missing(extra, missing)


def _missing(extra: str, packages: list[str]) -> ImportError:
    """The command names the extra's own requirements, so that it works however xilskorch was installed."""
    entries = (entry.partition("; ") for entry in requires("xilskorch") or ())
    wanted = " ".join(f'"{requirement}"' for requirement, _, marker in entries if extra in marker)
    return ImportError(f"This needs {' and '.join(packages)}, of the extra {extra}. Run: pip install {wanted}")
