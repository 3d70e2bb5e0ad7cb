"""The keywords of `fit` that skorch hands to the module's `forward`."""

import difflib
import inspect
from collections.abc import Mapping
from typing import Any

from .._utils.modules import unwrapped
from .._utils.names import unknown
from ..data.masks import Rule
from ..data.with_masks import count_rows


def forward_arguments(net: Any, fit_params: Mapping[str, Any], X: Any) -> dict[str, Any]:
    """Those of the fit parameters that are for `forward`. One that cannot be is an error."""
    arguments = {key: value for key, value in fit_params.items() if key not in ("epochs", "_routing_method")}
    signature = inspect.signature(unwrapped(net.module_).forward).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.values())
    of_fit = [*[*inspect.signature(net.fit).parameters][2:-1], "epochs", "groups"]
    for key in arguments.keys() - signature.keys():
        # A `forward` with **kwargs would swallow a misspelt name, a constructor's, or data with an entry per row.
        is_misspelt = bool(difflib.get_close_matches(key.lower(), of_fit, cutoff=0.7))
        is_setting = key in net.get_params(deep=False)
        if not takes_any or is_misspelt or is_setting or _is_data(arguments[key], X):
            raise TypeError(unknown("fit parameter", key, [*of_fit, *[*signature][1:]]))
    return arguments


def _is_data(value: Any, X: Any) -> bool:
    return isinstance(value, Rule) or getattr(value, "shape", ())[:1] == (count_rows(X),)
