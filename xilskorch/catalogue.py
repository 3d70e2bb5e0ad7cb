"""The page docs/catalogue.md, written from the explainers' classes: `python -m xilskorch.catalogue`."""

import inspect
import sys
from itertools import groupby

from .explainers import EXPLAINERS, Explainer

FAMILIES = {
    "gradient": "Gradients",
    "path": "Gradients along a path",
    "activation": "A layer's activations",
    "attention": "Attention",
    "mixing": "Token mixing",
    "relevance": "Relevance propagation",
    "perturbation": "Perturbation",
    "surrogate": "Surrogate models",
    "concept": "Concepts",
}
_INTRODUCTION = """\
# Catalogue of explainers

<!-- Written by `python -m xilskorch.catalogue > docs/catalogue.md`. Edit the classes, not this page. -->

Each name works in `explain`, `wr_scorer` and specs, and a trainable one also as a term of `xil`. The classes are in
`xilskorch.explainers`, and their docstrings explain the options. [Explainers](explainers.md) has the notation.

† marks an explainer that rests, in whole or in part, on its description in the survey *The Explainability of
Transformers* alone. Its authors' version may differ."""


def _entry(cls: type[Explainer]) -> str:
    summary, formula = (" ".join(part.split()) for part in (inspect.getdoc(cls) or "").split("\n\n")[:2])
    options = ", ".join(cls().options)
    cells = (
        f"`{cls.name}`{' †' if cls.from_survey else ''}<br>`{cls.__name__}({options})`",
        f"{summary} {formula}".replace("][", "]\\["),  # or Markdown would see a link
        "; ".join(requirement.text for requirement in cls.requires),
        "yes" if cls.trainable else "no",
        cls.cost,
        cls.paper,
    )
    return f"| {' | '.join(cells)} |"


def page() -> str:
    lines = [_INTRODUCTION]
    ordered = sorted(EXPLAINERS.values(), key=lambda cls: ([*FAMILIES].index(cls.family), cls.name))
    for family, members in groupby(ordered, lambda cls: cls.family):
        lines += ["", f"## {FAMILIES[family]}", "", "| Name | Map | Needs | Trainable | Passes per row | Paper |"]
        lines += ["|---" * 6 + "|", *map(_entry, members)]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    sys.stdout.buffer.write(page().encode())
