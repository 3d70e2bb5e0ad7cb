"""What the searches in images or series find, and which finding stands where several cover the same thing."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..candidates import Candidate
from .canvas import Canvas, Outline

AS_GOOD = 0.05  # associations that differ by less
_ONE_FINDING = 0.75  # the share of the smaller of two that the other covers, if they are one


class Finding(NamedTuple):
    candidate: Candidate
    flags: Tensor  # where it lies in the first rows of the sample, or in all rows
    outline: Outline
    guess: Any = None  # for a patch, from any planes to their classes by this alone


def smallness(flags: Tensor) -> float:
    return (1 - float(flags.float().mean())) ** 2


def covered(inner: Tensor, outer: Tensor) -> float:
    """The share of one finding that lies in another."""
    inner, outer = torch.broadcast_tensors(inner, outer)
    return float((inner & outer).sum() / inner.sum().clamp_min(1))


def _merit(finding: Finding) -> float:
    """A fixed place is simpler than a thing that roams, and wins a tie."""
    return finding.candidate.association.score + AS_GOOD * (len(finding.flags) == 1)


def merged(findings: list[Finding]) -> list[Finding]:
    """Of findings that overlap, the one that gives the label best."""
    kept: list[Finding] = []
    for finding in sorted(findings, key=_merit, reverse=True):
        overlaps = (max(covered(finding.flags, other.flags), covered(other.flags, finding.flags)) for other in kept)
        if max(overlaps, default=0) < _ONE_FINDING:
            kept.append(finding)
    return kept


def beside_smaller_ones(finding: Finding, findings: list[Finding], canvas: Canvas) -> Candidate:
    """Its effect is measured without smaller ones that reach into it and tell as much, which deserve the credit."""
    area, peak = finding.flags.float().mean(), finding.candidate.association.peak
    smaller = [
        other
        for other in findings
        if other.flags.float().mean() < area
        and other.candidate.association.peak >= peak - AS_GOOD
        and covered(other.flags, finding.flags) > 0.1
    ]

    def outline(planes: Tensor) -> Tensor:
        whole = finding.outline(planes).expand(len(planes), -1, -1, -1)
        return reduce(lambda rest, other: rest & ~other.outline(planes), smaller, whole)

    return replace(finding.candidate, tested_masks_of=partial(canvas.masks, outline) if smaller else None)


def union_of(findings: list[Finding], planes: Tensor) -> Tensor:
    union = torch.zeros_like(planes[:, :1], dtype=torch.bool)
    for finding in findings:
        union |= finding.flags
    return union


def with_distinct_names(candidates: list[Candidate]) -> Iterator[Candidate]:
    """A person's answer is kept under the name."""
    counts = Counter[str]()
    for candidate in candidates:
        counts[candidate.name] += 1
        number = counts[candidate.name]
        yield candidate if number == 1 else replace(candidate, name=f"{candidate.name} ({number})")
