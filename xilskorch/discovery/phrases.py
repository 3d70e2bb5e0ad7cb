"""Suspects in texts: words and whole phrases, each with its relatives."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from .._utils.pausing import pause
from ..data.rows import Rows
from ..data.text_masks import Words
from ..data.words import PIECE
from .association import Association, association_of, clearest, of_own_class, posteriors
from .candidates import Candidate
from .sample import Sample

MOST_PHRASES = 20
_CONSIDERED, _MOST_TESTED, _LEAST_SURPRISE = 200, 40, 2.5  # the last is in standard errors
_FEWEST_TEXTS, _LONGEST = 3, 40
_NEARLY_ALWAYS = 0.9
_ALIKE = 0.62  # the cosine of the embeddings of two relatives
_MOST_OF_A_CLASS = 0.5
Vectors = Callable[[list[str]], np.ndarray]


@dataclass
class _Group:
    phrases: list[str]
    has_it: np.ndarray  # (N, phrases)
    favoured: list[int]  # the class that each phrase suggests

    @property
    def codes(self) -> np.ndarray:
        """For each text, 0 without any of the phrases, and else one more than the class that they suggest."""
        return np.where(self.has_it.any(1), np.array(self.favoured)[self.has_it.argmax(1)] + 1, 0)

    def take_in(self, other: _Group) -> None:
        self.phrases, self.favoured = self.phrases + other.phrases, self.favoured + other.favoured
        self.has_it = np.hstack([self.has_it, other.has_it])


def search_phrases(texts: list[str], sample: Sample, vectors: Vectors | None, are_ids: bool) -> list[Candidate]:
    """`texts` are those of the sample. With `are_ids`, their words are the numbers of tokens."""
    corpus = _Corpus(texts, sample)
    groups: list[_Group] = []
    for column, favoured in corpus.telling():
        pause()
        has_it = corpus.has(column)
        if not any(_is_part_of(has_it, group.has_it) for group in groups):
            word = corpus.words[column]
            phrase, has_it = (word, has_it) if are_ids else corpus.whole_phrase(word, has_it)
            groups.append(_Group([phrase], has_it[:, None], [favoured]))
    groups = _with_relatives_joined(groups, vectors)
    groups = _with_counterparts_joined(groups, sample)[:_MOST_TESTED]

    found = []
    for group in groups:
        association = association_of(group.codes, sample)
        if association.is_beyond_chance(len(groups)):
            found.append(_candidate(group, association, sample, are_ids))
    return sorted(found, key=lambda candidate: -candidate.association.peak * candidate.prior)[:MOST_PHRASES]


class _Corpus:
    def __init__(self, texts: list[str], sample: Sample) -> None:
        self.texts, self.sample = texts, sample
        self.pieces = [PIECE.findall(text.lower()) for text in texts]
        counter = CountVectorizer(analyzer=list, binary=True, dtype=np.float32)
        has_words = any(self.pieces)
        self.presence = counter.fit_transform(self.pieces).tocsc() if has_words else sparse.csc_array((len(texts), 0))
        self.words = counter.get_feature_names_out().tolist() if has_words else []

    def has(self, column: int) -> np.ndarray:
        return self.presence[:, [column]].toarray()[:, 0] > 0

    def telling(self) -> list[tuple[int, int]]:
        """The words whose share of a class's texts is most surprising, each with that class."""
        rows, n_classes = self.sample.search, self.sample.n_classes
        presence, members = self.presence.tocsr()[rows], np.eye(n_classes)[self.sample.classes[rows]]
        inside, sizes = presence.T @ members, members.sum(0)
        totals = inside.sum(1, keepdims=True)
        share = totals / len(rows)
        error = np.sqrt(share * (1 - share) * (1 / sizes + 1 / (len(rows) - sizes))) + 1e-9
        surprise = (inside / sizes - (totals - inside) / (len(rows) - sizes)) / error * (inside >= _FEWEST_TEXTS)
        best = np.argsort(-surprise.max(1, initial=0), kind="stable")[:_CONSIDERED]
        return [(column, surprise[column].argmax()) for column in best if surprise[column].max() >= _LEAST_SURPRISE]

    def whole_phrase(self, word: str, has_it: np.ndarray) -> tuple[str, np.ndarray]:
        """The word with the neighbours that it has in nearly all its texts, and the texts that have that phrase."""
        rows = np.flatnonzero(has_it & ~self.sample.is_held_out)[:200]
        spans = [(row, place, place + 1) for row in rows for place, own in enumerate(self.pieces[row]) if own == word]
        for step in (1, -1):
            while spans[0][2] - spans[0][1] < _LONGEST:
                neighbours = [self._piece(int(row), end if step > 0 else start - 1) for row, start, end in spans]
                texts_with = Counter(
                    piece for piece, _ in {(piece, row) for piece, (row, *_) in zip(neighbours, spans, strict=True)}
                )
                usual, count = max(texts_with.items(), key=lambda item: (item[1], item[0]))
                if not usual or count < max(_NEARLY_ALWAYS * len(rows), 5):
                    break
                kept = (span for span, piece in zip(spans, neighbours, strict=True) if piece == usual)
                spans = [(row, start - (step < 0), end + (step > 0)) for row, start, end in kept]
        row, start, end = spans[0]
        while end - start > 1 and self._is_everywhere(self.pieces[row][start]):
            start += 1
        while end - start > 1 and self._is_everywhere(self.pieces[row][end - 1]):
            end -= 1
        if end - start == 1:
            return word, has_it
        text = self.texts[row].lower()
        places = [piece.span() for piece in PIECE.finditer(text)]
        phrase = " ".join(text[places[start][0] : places[end - 1][1]].split())
        return phrase, np.array([*map(len, Words(phrase).spans(self.texts))]) > 0

    def _is_everywhere(self, word: str) -> bool:
        """As the words of a form are, which surround the one that was filled in."""
        return self.has(bisect_left(self.words, word)).mean() >= _NEARLY_ALWAYS

    def _piece(self, row: int, place: int) -> str:
        return self.pieces[row][place] if 0 <= place < len(self.pieces[row]) else ""


def _is_part_of(has_it: np.ndarray, others: np.ndarray) -> bool:
    """Whether a word stands in hardly any other texts than a phrase that is known."""
    both = (others & has_it[:, None]).sum(0)
    return bool(((both >= _NEARLY_ALWAYS * others.sum(0)) & (both >= 0.6 * has_it.sum())).any())


def _with_relatives_joined(groups: list[_Group], vectors: Vectors | None) -> list[_Group]:
    """Relatives suggest one class, and share a stem or lie close in the model's own embedding."""
    heads = [group.phrases[0] for group in groups]
    likeness = np.zeros((len(heads),) * 2)
    if vectors is not None and heads:
        directions = vectors(heads)
        likeness = directions @ directions.T
    kept: dict[int, _Group] = {}
    for number, group in enumerate(groups):
        relatives = (
            other
            for first, other in kept.items()
            if other.favoured[0] == group.favoured[0]
            and (_share_a_stem(heads[first], heads[number]) or likeness[first, number] >= _ALIKE)
        )
        relative = next(relatives, None)
        if relative is None:
            kept[number] = group
        else:
            relative.take_in(group)
    return [*kept.values()]


def _share_a_stem(one: str, other: str) -> bool:
    stem = len([*takewhile(bool, map(str.__eq__, one, other, strict=False))])
    shorter, longer = sorted((len(one), len(other)))
    return (
        one.isalpha() and other.isalpha() and stem >= max(3, shorter - 1, longer - 3) and (stem > 3 or stem == shorter)
    )


def _with_counterparts_joined(groups: list[_Group], sample: Sample) -> list[_Group]:
    """A phrase for each class, of which a text has one at most, is one shortcut. Marking one would leave the others."""
    kept: list[_Group] = []
    for group in groups:
        counterparts = (other for other in kept if _are_counterparts(group, other, sample))
        counterpart = next(counterparts, None)
        if counterpart is None:
            kept.append(group)
        else:
            counterpart.take_in(group)
    return kept


def _are_counterparts(one: _Group, other: _Group, sample: Sample) -> bool:
    rows = sample.search
    texts = [group.has_it[rows].any(1) for group in (one, other)]
    is_common = all(
        has_it[sample.classes[rows] == group.favoured[0]].mean() >= _MOST_OF_A_CLASS
        for group, has_it in zip((one, other), texts, strict=True)
    )
    are_apart = (texts[0] & texts[1]).sum() <= 0.02 * min(texts[0].sum(), texts[1].sum())
    return is_common and are_apart and one.favoured[0] not in other.favoured


def _candidate(group: _Group, association: Association, sample: Sample, are_ids: bool) -> Candidate:
    codes, has_it = group.codes, group.has_it.any(1)
    certainty = of_own_class(posteriors(codes, sample), sample) * has_it
    listed = ", ".join(group.phrases if are_ids else (f"“{phrase}”" for phrase in group.phrases))
    name, masks_of = (f"the tokens {listed}", _token_masks) if are_ids else (listed, _word_masks)
    examples = clearest(certainty, sample)
    return Candidate(name, "words", association, examples, partial(masks_of, group.phrases), favoured=codes - 1)


def _word_masks(phrases: list[str], rows: Any) -> Words:
    return Words(phrases)


def _token_masks(tokens: list[str], rows: Rows) -> np.ndarray:
    return np.isin(rows.batch(np.arange(len(rows))).x.numpy(), [*map(int, tokens)])
