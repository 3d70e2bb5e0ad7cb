"""Whether one text of a pair gives the label by itself, as a hypothesis often does without its premise."""

from collections.abc import Iterator

from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB

from ..data.pairs import SIDES, TextPair
from ..data.words import PIECE
from .association import Association, clearest, of_own_class
from .candidates import Candidate
from .sample import Sample

_LEAST_SCORE = 0.1


def search_sides(pairs: list[TextPair], sample: Sample) -> Iterator[Candidate]:
    """`pairs` are those of the sample."""
    for side, name in enumerate(SIDES):
        texts, rows = [pair.texts[side] for pair in pairs], sample.search
        if not any(texts[row].strip() for row in rows):
            continue
        counter = CountVectorizer(token_pattern=PIECE.pattern, ngram_range=(1, 2), max_features=50_000, binary=True)
        words = counter.fit([texts[row] for row in rows]).transform(texts)
        model = MultinomialNB().fit(words[rows], sample.classes[rows], sample.weights[rows] * len(rows))
        chances = model.predict_proba(words)
        association = Association.of(chances[sample.held_out].argmax(1), sample)
        if association.is_beyond_chance(len(SIDES)) and association.score >= _LEAST_SCORE:
            examples = clearest(of_own_class(chances, sample) * sample.is_held_out, sample)
            yield Candidate(f"the {name} text alone", "property", association, examples, side=side)
