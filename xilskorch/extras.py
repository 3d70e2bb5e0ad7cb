"""Packages that the core runs without."""

from types import ModuleType


def import_transformers() -> ModuleType:
    try:
        import transformers
    except ImportError:
        raise ImportError('This needs transformers. In the clone, run: pip install ".[transformers]"') from None
    return transformers
