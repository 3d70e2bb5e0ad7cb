"""Packages that the core runs without."""

from importlib.util import find_spec
from types import ModuleType


def import_transformers() -> ModuleType:
    try:
        import transformers
    except ImportError:
        raise ImportError('This needs transformers. In the clone, run: pip install ".[transformers]"') from None
    return transformers


def quiet_transformers() -> ModuleType:
    """Its report on each new head would break up a progress bar."""
    transformers = import_transformers()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def require(extra: str, *packages: str) -> None:
    if missing := [name for name in packages if not find_spec(name)]:
        raise ImportError(f'This needs {" and ".join(missing)}. In the clone, run: pip install ".[{extra}]"')
