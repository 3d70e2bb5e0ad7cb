"""All searches in images or series."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ...data.modality import Modality
from ...data.rows import Rows, chunks
from ...files import ImageFiles
from ...refills.spreading.planes import Planes
from ..association import Association, as_codes, association_of, clearest, of_own_class, posteriors
from ..candidates import Candidate, Change
from ..sample import Sample
from .backgrounds import Background
from .canvas import Canvas, Outline
from .findings import AS_GOOD, Finding, beside_smaller_ones, covered, merged, smallness, union_of, with_distinct_names
from .naming import where_in
from .palette import Palette
from .places import Place, find_places
from .properties import Property, properties_of, properties_of_files, sharpness, with_their_sharpness
from .things import Peephole, with_its_colours

_N_TESTS = 12
_LEAST_PEAK = 0.3
_LEAST_FOR_A_WHOLE = 0.3  # the subject itself leaves traces in the background and in the properties
_MOST_AREA = 0.3  # of a thing that roams
_CONTRASTS = 0.4, 0.65  # between the rim and the middle: of a texture, and of a subject before a background
_OUTLINED_VALUES = 2**20
_PROPERTY_PRIOR = 0.3  # the subject changes each of them
_HALF = 0.5


def search_grids(rows: Rows, sample: Sample, modality: Modality, tell: Callable[[str], None]) -> list[Candidate]:
    """`rows` are those of the sample. What their masks cover is passed over."""
    tell("reading")
    canvas, planes = Canvas.of(rows, modality)
    if len(rows.annotated.get("masks", ())):
        planes = canvas.without_marked(planes, rows)
    # The classes take turns in the sample, so its first rows stand for it where all would take too long.
    few = sample.take(np.arange(len(sample)) < max(_OUTLINED_VALUES * 2 // planes[0, 0].numel(), 12 * sample.n_classes))
    some = planes[: len(few)]
    tell("places")
    palette = Palette(planes, 32 if planes.shape[1] == 1 else 48)
    places = [*_places(canvas, planes, palette, sample)]
    tell("things that roam")
    findings = merged([*places, *_things(canvas, planes, palette, sample, few, places)])
    if not canvas.is_series and min(planes.shape[2:]) >= 12:
        tell("the background")
        findings = _with_background(canvas, Background(planes, palette), some, few, findings)
    tell("properties")
    patches = [finding for finding in findings if finding.candidate.kind != "background"]
    candidates = [beside_smaller_ones(finding, findings, canvas) for finding in findings]
    return [*with_distinct_names(candidates), *_properties(rows, canvas, some, few, patches)]


def _is_telling(association: Association) -> bool:
    return association.is_beyond_chance(_N_TESTS) and association.peak >= _LEAST_PEAK


def _places(canvas: Canvas, planes: Tensor, palette: Palette, sample: Sample) -> Iterator[Finding]:
    codes = palette(planes)

    def finding(place: Place) -> Finding:
        flags, chances = place.flags, place.chances(codes)
        candidate = Candidate(
            where_in(flags[0, 0].numpy(), canvas.planes.reduction),
            "span" if canvas.is_series else "patch",
            Association.of(chances[sample.held_out].argmax(1), sample),
            clearest(of_own_class(chances, sample), sample),
            partial(canvas.shared_masks, flags),
            prior=smallness(flags),
        )
        return Finding(candidate, flags, lambda _: flags, lambda others: place.chances(palette(others)).argmax(1))

    findings = map(finding, find_places(codes, len(palette), sample))
    return (found for found in findings if _is_telling(found.candidate.association))


def _things(
    canvas: Canvas, planes: Tensor, palette: Palette, sample: Sample, few: Sample, places: list[Finding]
) -> Iterator[Finding]:
    peephole = Peephole(planes, sample)
    margins = peephole.margins(planes[: len(few)]).numpy()
    association = Association.of(margins[few.held_out].argmax(1), few)
    if not _is_telling(association):
        return
    held_out = planes[few.held_out]
    for place in places[:1]:
        if place.candidate.association.score >= association.score - AS_GOOD:
            elsewhere = torch.where(place.flags, held_out[torch.randperm(len(held_out))], held_out)
            if Association.of(peephole.margins(elsewhere).argmax(1).numpy(), few).score < _HALF * association.score:
                return  # it is what lies in that place
    flags = peephole.outline(planes[: len(few)])
    has_it = flags.flatten(1).any(1)
    if not has_it.any() or flags[has_it].float().mean() > _MOST_AREA:
        return
    outline: Outline = peephole.outline
    if not canvas.is_series:
        outline = with_its_colours(outline, flags, palette, planes[: len(few)], few.n_classes)
    candidate = Candidate(
        "a short pattern, at any time" if canvas.is_series else "a small thing, in any place",
        "span" if canvas.is_series else "patch",
        association,
        clearest((of_own_class(margins, few) > 0).astype(float), few),
        partial(canvas.masks, outline),
        prior=smallness(flags[has_it]),
        roams=True,
    )
    yield Finding(candidate, flags, outline, lambda others: peephole.margins(others).argmax(1).numpy())


def _with_background(
    canvas: Canvas, background: Background, planes: Tensor, sample: Sample, patches: list[Finding]
) -> list[Finding]:
    """It counts for what it tells beside the patches on it. Those that are just parts of it are left out."""
    flags = background.outline(planes)
    inside = [patch for patch in patches if covered(patch.flags, flags) > _HALF]
    chances = background.chances(planes, sample, union_of(inside, planes) if inside else None)
    association = Association.of(chances[sample.held_out].argmax(1), sample)
    if not _is_telling(association) or association.score < _LEAST_FOR_A_WHOLE:
        return patches
    clearness = float(np.interp(background.contrast, _CONTRASTS, (0.2, 1)))
    examples, masks_of = clearest(of_own_class(chances, sample), sample), partial(canvas.masks, background.outline)
    candidate = Candidate("the background", "background", association, examples, masks_of, prior=0.8 * clearness**2)
    parts = [id(patch) for patch in inside if clearness == 1 and _is_more_of_the_same(patch, flags, planes, sample)]
    return [*(patch for patch in patches if id(patch) not in parts), Finding(candidate, flags, background.outline)]


def _is_more_of_the_same(patch: Finding, behind: Tensor, planes: Tensor, sample: Sample) -> bool:
    """Whether a patch still tells the class when it is filled with other pixels of its own photo's background."""
    rows = sample.held_out
    flags, pixels = patch.flags.expand_as(behind)[rows], planes[rows].flatten(2)
    drawn = torch.multinomial((behind[rows] & ~flags).flatten(1) + 1e-9, pixels.shape[2], replacement=True)
    filling = pixels.gather(2, drawn[:, None].expand_as(pixels)).view_as(planes[rows])
    left = Association.of(patch.guess(torch.where(flags, filling, planes[rows])), sample)
    return left.score >= _HALF * patch.candidate.association.score


def _properties(
    rows: Rows, canvas: Canvas, planes: Tensor, sample: Sample, patches: list[Finding]
) -> Iterator[Candidate]:
    """They are taken of what the patches leave, so that a red stamp does not come up again as a tint."""
    found = [*properties_of(planes, ~union_of(patches, planes), canvas.is_series)]
    unreduced = Planes(canvas.planes.modality)
    if not canvas.is_series:
        parts = [sharpness(unreduced.values(rows.batch(part).x)) for part in chunks(np.arange(len(sample)), 32)]
        found.append(Property("the sharpness", torch.cat(parts).numpy(), with_their_sharpness))
    photos = getattr(rows.source, "arrays", {}).get(None)
    if isinstance(photos, ImageFiles):
        found += properties_of_files(photos[rows.index[: len(sample)]])
    for name, values, change in found:
        codes = as_codes(values, sample)
        association = association_of(codes, sample)
        if _is_telling(association) and association.score >= _LEAST_FOR_A_WHOLE:
            examples = clearest(of_own_class(posteriors(codes, sample), sample), sample)
            on_rows = partial(_on_rows, change, unreduced)
            yield Candidate(name, "property", association, examples, change=on_rows, prior=_PROPERTY_PRIOR)


def _on_rows(change: Change, planes: Planes, x: Tensor, theirs: Tensor, own: np.ndarray, donors: np.ndarray) -> Tensor:
    changed = change(planes.values(x), planes.values(theirs), own, donors)
    return planes.modality.from_channels_first(changed[:, :, 0] if planes.modality.kind == "series" else changed).to(x)
