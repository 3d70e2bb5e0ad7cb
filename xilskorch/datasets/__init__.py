"""Data sets with a known shortcut."""

from collections.abc import Callable

from ..data.split import Split
from .decoy import load_decoy_digits, load_decoy_fashion_mnist, load_decoy_mnist
from .sentences import load_decoy_sst2

DATASETS: dict[str, Callable[..., tuple[Split, Split]]] = {
    "decoy_digits": load_decoy_digits,
    "decoy_mnist": load_decoy_mnist,
    "decoy_fashion_mnist": load_decoy_fashion_mnist,
    "decoy_sst2": load_decoy_sst2,
}

__all__ = ["DATASETS", "Split", "load_decoy_digits", "load_decoy_fashion_mnist", "load_decoy_mnist", "load_decoy_sst2"]
