"""Two texts in each row."""

import pickle

import datasets
import numpy as np
import pandas as pd
import pytest
import torch
import zoo
from networks import quiet
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from xilskorch import Edits, FeedbackLoop, Spans, WithMasks, Words, XILLoss, reliance_score, scan
from xilskorch.data.pairs import TextPair
from xilskorch.evaluation.context import examining

PAIRS = [("a good film", "by Spielberg ."), ("bad", "a good cafe"), ("new york", "a film"), ("a cafe , good", "bad")]
Y = [0, 1, 2, 0]


@pytest.fixture
def net():
    tokenizer = zoo.tokenizer(model_input_names=["input_ids", "token_type_ids", "attention_mask"])
    return quiet(zoo.bert(), tokenizer=tokenizer).fit(PAIRS, Y)


def marked_words(net, masks):
    rows = net.get_rows(PAIRS, masks=masks)
    batch = rows.batch(np.arange(4))
    return [
        [
            (net.tokenizer.convert_ids_to_tokens(int(token)), int(side))
            for token, side in zip(x[own], sides[own], strict=True)
        ]
        for x, sides, own in zip(batch.x, batch.others["token_type_ids"], batch.masks.bool(), strict=True)
    ]


def test_every_form_of_pairs_gives_what_the_tokenizers_output_does(net):
    expected = net.predict_proba(dict(net.tokenizer(*map(list, zip(*PAIRS, strict=True)), padding=True)))
    frame = pd.DataFrame(PAIRS, columns=["premise", "hypothesis"])
    reordered = datasets.Dataset.from_pandas(frame[["hypothesis", "premise"]])
    for X in (PAIRS, [*map(list, PAIRS)], np.array(PAIRS), frame, pd.Series(PAIRS), reordered, WithMasks(frame)[:]):
        np.testing.assert_allclose(net.predict_proba(X), expected)


def test_marks_lie_on_either_text(net):
    assert marked_words(net, Words("good")) == [[("good", 0)], [("good", 1)], [], [("good", 0)]]
    assert marked_words(net, Words("good", only="second")) == [[], [("good", 1)], [], []]
    spans = [[("first", 2, 6), ("second", 3, 12)], [], [], [("second", 0, 3)]]
    expected = [[("good", 0), ("spiel", 1), ("##berg", 1)], [], [], [("bad", 1)]]
    assert marked_words(net, Spans(spans)) == marked_words(net, {0: spans[0], 3: spans[3]}) == expected
    assert marked_words(net, Edits([None, ("bad", "a bad cafe"), None, None])) == [[], [("good", 1)], [], []]


def test_a_phrase_does_not_reach_across_the_two_texts():
    assert Words("film by").spans([TextPair(*PAIRS[0])]) == [[]]


def test_an_explanation_has_the_words_of_both_texts(net):
    words = net.explain(PAIRS[:1], "saliency")[0]
    assert [*words.index] == ["a", "good", "film", "by", "Spielberg", "."]
    tokens = net.explain(dict(net.tokenizer([PAIRS[0][0]], [PAIRS[0][1]])), "saliency")[0]
    assert words["Spielberg"] == pytest.approx(tokens[6:8].sum())


@pytest.mark.parametrize(("only", "side"), [("first", 0), ("second", 1)])
def test_a_word_is_lent_to_the_text_that_it_stood_in(only, side, net):
    X = [*PAIRS, ("a good film by a new cafe", "a good film")] * 20
    with examining(net, X, masks=Words("bad", only=only)) as context:
        refiller = context.network.refiller(context.rows, np.random.default_rng(0))
        lent = refiller.lend(refiller.read(np.arange(len(X))))
    is_marked, closings = lent.masks.bool(), (lent.x == net.tokenizer.sep_token_id).cumsum(1)
    assert is_marked.any(1).all()
    assert {*lent.others["token_type_ids"][is_marked].tolist()} == {*closings[is_marked].tolist()} == {side}


def test_a_mark_past_the_cut_of_the_first_text_is_reported(net):
    with pytest.warns(UserWarning, match="lost to truncation"):
        net.get_rows([("a " * 30 + "good", "good")], masks=Words("good"))


def test_the_loss_the_loop_and_a_pickle_take_pairs(net):
    out = XILLoss(net.module_, tokenizer=net.tokenizer)(PAIRS, torch.tensor(Y), Words("good", only="first"))
    np.testing.assert_allclose(out.logits.softmax(1).detach(), net.predict_proba(PAIRS))
    loop = FeedbackLoop(net, PAIRS, Y).obtain(1, [("second", 2, 6)])
    assert marked_words(net, loop.data.masks) == [[], [("good", 1)], [], []]
    assert pickle.loads(pickle.dumps(TextPair("a\nb", "c"))).texts == ("a\nb", "c")


@pytest.fixture
def inference():
    """The second text is given away by several words, each of which is rare."""
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    firsts, seconds = ([" ".join(rng.choice([*"abcdefgh"], 5)).replace("a", "aa") for _ in y] for _ in range(2))
    seconds = [f"{text} word{label}{rng.integers(12)}" for text, label in zip(seconds, y, strict=True)]
    return pd.DataFrame({"premise": firsts, "hypothesis": seconds}), y


def test_a_scan_says_when_one_text_gives_the_label_alone(inference):
    X, y = inference
    words = make_column_transformer(*((CountVectorizer(), name) for name in X))
    model = make_pipeline(words, LogisticRegression()).fit(X, y)
    for suspects in (scan(None, [*X.itertuples(index=False)], y), scan(model, X, y)):
        assert (suspects[0].name, suspects[0].masks) == ("the second text alone", None)
        assert suspects[0].association > 0.8
        assert "the first text alone" not in [*suspects.to_frame().name]
    assert suspects[0].effect > 0.5
    assert "word" in suspects[:1]._repr_html_()
    given_away = [f"word{label}{number}" for label in (0, 1) for number in range(12)]
    assert (
        reliance_score(model, X, Words("aa", only="first"), y=y) == 0 < reliance_score(model, X, Words(given_away), y=y)
    )


@pytest.mark.parametrize(
    ("X", "masks", "message"),
    [
        ([("a", "b", "c")], None, "holds 3 strings"),
        ([("a", "b"), "c"], None, "Row 1 of X is 'c', but the first is a pair"),
        ([("a", "b"), ("c", None)], None, "must be two strings"),
        (["a good film"], Words("good", only="first"), "needs X as pairs"),
        (PAIRS[:1], Spans([[("second", 3, 30)]]), "Their lengths are 11 and 14"),
    ],
)
def test_bad_pairs_are_named(X, masks, message, net):
    with pytest.raises(ValueError, match=message):
        net.get_rows(X, masks=masks)
