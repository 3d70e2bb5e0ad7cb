"""The `xil` parameter: a list of (method, λ) pairs, and its nested keys."""

import math
from collections import Counter
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

from .._utils.names import canonical, unknown
from ..explainers import EXPLAINERS, Explainer
from ..methods import METHODS, as_method
from ..methods.base import Method

AUTO = ("consistency", "ce")
_FORM = "xil must be 'auto' or a list of terms such as ['rrr', ('rrr_g', 1.0)]"


class Term(NamedTuple):
    method: Method
    lam: Any  # a number, or "auto"

    def as_given(self) -> tuple[str | Method, Any]:
        """The pair as a user would write it, with a name where that says it all."""
        name = self.method.name
        return name if name in METHODS | EXPLAINERS and self.method == as_method(name) else self.method, self.lam


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and canonical(value) == "auto"


def parse_terms(xil: Any) -> dict[str, Term]:
    """The terms by the name of their column in the history. A repeated method is numbered from 2."""
    if is_auto(xil):
        xil = AUTO
    elif isinstance(xil, Mapping):
        xil = list(xil.items())
    elif isinstance(xil, str | Method | Explainer) or _is_pair(xil):
        xil = [xil]
    if not isinstance(xil, list | tuple):
        raise TypeError(f"{_FORM}, but got {xil!r}. Plain training is xil=[].")
    terms, seen = {}, Counter[str]()
    for term in map(_parse_term, xil):
        name = term.method.name
        seen[name] += 1
        terms[name if seen[name] == 1 else f"{name}_{seen[name]}"] = term
    return terms


def term_params(xil: Any) -> dict[str, Any]:
    """The keys `xil__<name>__<option>` with their values."""
    return {
        f"xil__{name}__{option}": value
        for name, (method, lam) in parse_terms(xil).items()
        for option, value in {"lam": lam, **method.options}.items()
    }


def with_term_params(xil: Any, params: Mapping[str, Any]) -> list[tuple[str | Method, Any]]:
    """A new list of terms, with keys `xil__<name>__<option>` applied."""
    terms = parse_terms(xil)
    for key, value in params.items():
        name, _, option = key.removeprefix("xil__").partition("__")
        if canonical(name) not in terms:
            raise ValueError(f"{key} matches no term of xil={xil!r}. {unknown('term', name, terms)}")
        method, lam = terms[canonical(name)]
        if option == "lam":
            lam = _check_lam(value, name)
        elif option in method.options:
            method = method.with_options(**{option: value})
        else:
            raise ValueError(f"{key}: {unknown('option', option, ['lam', *method.options])}")
        terms[canonical(name)] = Term(method, lam)
    return [term.as_given() for term in terms.values()]


def _is_pair(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) == 2 and (isinstance(value[1], Real) or is_auto(value[1]))


def _parse_term(term: Any) -> Term:
    method, lam = term if isinstance(term, list | tuple) and len(term) == 2 else (term, "auto")
    method = as_method(method)
    if not isinstance(method, Method):
        raise TypeError(f"{_FORM}, but {term!r} is neither a method nor a (method, λ) pair.")
    return Term(method, _check_lam(lam, method.name))


def _check_lam(lam: Any, name: str) -> Any:
    if is_auto(lam):
        return "auto"
    if isinstance(lam, bool) or not isinstance(lam, Real) or not 0 <= float(lam) < math.inf:
        raise ValueError(f"The λ of {name} must be 'auto' or a finite number of at least 0, but got {lam!r}.")
    return lam
