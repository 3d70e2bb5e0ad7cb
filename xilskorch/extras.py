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


def require_server() -> None:
    if not all(map(find_spec, ("fastapi", "uvicorn"))):
        raise ImportError('This needs FastAPI and uvicorn. In the clone, run: pip install ".[annotate]"')
