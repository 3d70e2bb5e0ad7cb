"""Strings as X, masks by word, span or edit, padding, and refills for tokens."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn
import torch
import zoo
from hypothesis import given
from hypothesis import strategies as st
from networks import Then, quiet, weights
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from steps import one_step

from xilskorch import (
    Edits,
    Spans,
    WithMasks,
    Words,
    audit,
    reliance_score,
    reliance_scorer,
    wr_score,
    wr_scorer,
)
from xilskorch.data.reading import as_rows
from xilskorch.datasets import load_decoy_sst2
from xilskorch.probe import inspect_module, tokenizer_for

TOKENIZER = zoo.tokenizer()
TEXTS = ["A good film by Spielberg.", "Bad", "a spielbergian film, SPIELBERG", "New  York film"]
LABELS = ["yes", "no", "maybe", "yes"]


def net_for_text(**params):
    return quiet(zoo.bert(), tokenizer=TOKENIZER, **params)


def marked(rule, texts, X=None):
    rows = as_rows(texts if X is None else X, masks=rule, tokenizer=tokenizer_for(zoo.bert(), TOKENIZER))
    batch = rows.batch(np.arange(len(rows)))
    ids, masks = batch.x.numpy(), batch.masks.numpy()
    return [" ".join(TOKENIZER.convert_ids_to_tokens(row[mask])) for row, mask in zip(ids, masks, strict=True)]


@pytest.mark.parametrize("as_ids", [False, True])
@pytest.mark.parametrize(
    ("words", "texts", "expected"),
    [
        ("spielberg", TEXTS, ["spiel ##berg", "", "spiel ##berg", ""]),
        (["new york", "BAD"], [*TEXTS, "york, new", "new\nYork"], ["", "bad", "", "new york", "", "new york"]),
        (["don't"], ["Don't.", "don t", "a don't"], ["don ' t", "", "don ' t"]),
        (["<b>", "."], ["a <b> b.", "b"], ["< b > .", ""]),
        (["猫"], ["狗猫狗"], ["猫"]),
    ],
)
def test_words_marks_whole_words_and_phrases_in_any_case(words, texts, expected, as_ids):
    assert marked(Words(words), texts, TOKENIZER(texts, padding=True) if as_ids else None) == expected


def test_words_knows_both_forms_of_an_accent_and_of_an_apostrophe():
    assert marked(Words("café"), ["CAFÉ", "cafe\u0301", "cafe"]) == ["cafe", "cafe", ""]
    assert marked(Words("cafe"), ["cafe\u0301", "cafe"]) == ["", "cafe"]
    assert marked(Words("don't"), ["a don’t"]) == ["don [UNK] t"]


def test_spans_and_edits_mark_the_tokens_that_they_touch():
    spans = Spans([[(2, 6), (20, 21)], [], None, np.array([[0, 9]])])
    assert marked(spans, TEXTS) == ["good ##berg", "", "", "new york"]
    edits = Edits(["A bad film by Spielberg", "Bad film", None, "film"])
    assert marked(edits, TEXTS) == ["good .", "", "", "new york"]


@pytest.mark.parametrize(
    ("X", "masks", "message"),
    [
        (TEXTS, lambda: Words("kubrick"), r"Words\(\['kubrick'\]\) matches nothing"),
        (TEXTS, lambda: Words([" "]), "none of them empty"),
        (TEXTS, lambda: Spans([[(0, 99)], [], [], []]), "Row 0 of Spans.*<= 25"),
        (TEXTS, lambda: Spans([(0, 2), [], [], []]), r"list of \(start, end\) pairs"),
        (TEXTS, lambda: Edits(["a"]), "has 4 texts"),
        (TEXTS, lambda: np.ones((4, 3)), r"\(4, 3\).*\(4, 10\)"),
        (["a", None, "b", "c"], lambda: None, "Row 1 of X is None"),
        ("good", lambda: None, "one string"),
        (TOKENIZER(TEXTS), lambda: None, "padding=True"),
        (TOKENIZER(TEXTS, padding=True), lambda: Edits(TEXTS), "needs X as strings"),
    ],
)
def test_bad_text_input_is_named(X, masks, message):
    with pytest.raises(ValueError, match=message):
        net_for_text().fit(X, LABELS, masks())


def test_strings_and_words_need_a_tokenizer():
    with pytest.raises(ValueError, match="tokenizer="):
        quiet(zoo.bert()).fit(TEXTS, LABELS)
    with pytest.raises(ValueError, match="tokenizer="):
        quiet(zoo.bert()).fit(TOKENIZER(TEXTS, padding=True), LABELS, Words("film"))


def test_marks_lost_to_truncation_are_reported():
    texts = ["good " * 20 + "film", "film " + "good " * 20, "good " * 13 + "new york"]
    with pytest.warns(UserWarning, match="2 of 3 texts have marks beyond the 16 tokens"):
        assert marked(Words(["film", "new york"]), texts) == ["", "film", "new"]


def test_a_head_for_several_labels_refuses_one_class_for_each_row():
    with pytest.raises(ValueError, match="multi_label_classification"):
        quiet(zoo.bert(problem_type="multi_label_classification")).fit(zoo.sentences(), [0, 1, 2, 0])


@pytest.mark.parametrize("wrap", [list, tuple, np.array, pd.Series, pd.DataFrame, lambda X: pd.Series(X, [9, 8, 7, 6])])
def test_strings_train_like_the_tokenizers_output(wrap):
    module, encoded = zoo.bert(), TOKENIZER(TEXTS, padding=True)
    nets = [
        quiet(module, tokenizer=TOKENIZER, xil=["rrr", "consistency"], batch_size=2).fit(X, LABELS, Words("film"))
        for X in (wrap(TEXTS), encoded)
    ]
    torch.testing.assert_close(*map(weights, nets), rtol=1e-4, atol=1e-6)
    np.testing.assert_allclose(nets[0].predict_proba(wrap(TEXTS)), nets[1].predict_proba(encoded), atol=1e-6)


def test_a_forward_that_takes_ids_alone_gets_them_alone():
    net = quiet(Then(zoo.Encoder(), lambda z: z), tokenizer=TOKENIZER).fit(TEXTS, LABELS, Words("film"))
    assert net.explain(TEXTS, "attention_rollout")[1].index.tolist() == ["Bad"]


def test_a_model_from_elsewhere_is_explained_and_audited_on_strings():
    net = net_for_text().initialize()
    assert net.explain(TEXTS, "tmme", target=1)[3].index.tolist() == ["New", "York", "film"]
    assert audit(net, TEXTS, [0, 1, 2, 0], Words("film"), "tmme").rows["reliance"] == 4  # one borrows its mark


def test_strings_are_padded_per_batch_and_explained_by_word():
    net, widths = net_for_text(batch_size=1).fit(TEXTS, LABELS), []
    net = pickle.loads(pickle.dumps(net))
    with net.module_.bert.embeddings.register_forward_hook(lambda _, args, output: widths.append(output.shape[1])):
        net.predict(WithMasks(TEXTS, Words("kubrick")))
    assert widths == [9, 3, 10, 5]
    words = net.explain([*TEXTS, ""], "input_x_gradient")
    tokens = net.explain(TOKENIZER(TEXTS, padding=True), "input_x_gradient")
    assert words[0].index.tolist() == ["A", "good", "film", "by", "Spielberg", "."]
    assert words[0].tolist() == pytest.approx([*tokens[0, 1:5], tokens[0, 5:7].sum(), tokens[0, 7]])
    assert [len(row) for row in words] == [6, 1, 5, 3, 0]


@pytest.mark.parametrize("kind", [Words, Spans, Edits])
@pytest.mark.parametrize("routed", [False, True])
def test_text_masks_follow_their_rows_through_a_search(kind, routed):
    """Each text has the word in another place, so the masks of a wrong row would give other scores."""
    words = ["a", "good", "bad", "by", "new", "york"]
    X = [" ".join([*words[: row % 5], "film", *words[row % 5 : 2 + row // 3]]) for row in range(12)]
    y, word = np.arange(12) % 3, Words("film")
    masks = {Words: word, Spans: Spans(word.spans(X)), Edits: Edits(text.replace("film", "x") for text in X)}[kind]
    net, folds = net_for_text(max_epochs=1), KFold(2, shuffle=True, random_state=0)
    scoring = {"wr": wr_scorer("attention_rollout"), "reliance": reliance_scorer("probability")}
    search = GridSearchCV(net, {"lr": [0.01]}, scoring=scoring, refit=False, cv=folds)
    with sklearn.config_context(enable_metadata_routing=routed):
        search.fit(X, y, masks=masks) if routed else search.fit(WithMasks(X, masks), y)

    train, test = next(folds.split(X))
    by_hand = net.set_params(lr=0.01).fit(np.take(X, train), y[train], word if kind is Words else masks[train])
    for name, scorer in scoring.items():
        expected = scorer(by_hand, np.take(X, test), y[test], masks=word)
        assert search.cv_results_[f"split0_test_{name}"][0] == pytest.approx(expected, rel=1e-9)
    assert expected < 0


def test_the_tokenizers_output_is_cross_validated_and_audited():
    X, y = WithMasks(TOKENIZER(TEXTS * 3, padding=True), Words("film")), np.arange(12) % 3
    result = cross_validate(net_for_text(max_epochs=1), X, y, scoring=wr_scorer(), cv=2, return_estimator=True)
    table = audit(result["estimator"][0], X, y, explainers=["grad_cam", "tmme"])
    assert table.rows["reliance"] == 9


def padded(X, masks, more):
    """The same rows with more padding, all of which is marked."""
    X = {key: np.pad(values, ((0, 0), (0, more))) for key, values in X.items()}
    return X, np.pad(masks, ((0, 0), (0, more))) | (X["attention_mask"] == 0)


@pytest.mark.parametrize("name", ["rrr", "rrr_g", "rbr", "cdep", "hint", "energy", "cosine", "robust_vit"])
def test_padding_does_not_count_in_a_term(name):
    module, X, y = zoo.bert(), zoo.sentences(), np.arange(4) % 3
    masks = X["input_ids"] > 20
    masks[1] = False
    longer, more = padded(X, masks, 5)
    (first, a), (second, b) = (one_step(module, [(name, 1)], x, y, m, m) for x, m in ((X, masks), (longer, more)))
    assert first[name] == pytest.approx(second[name])
    torch.testing.assert_close(a, b)


@pytest.mark.parametrize("explainer", ["input_gradient", "attention_rollout", "grad_cam"])
def test_padding_does_not_count_in_a_measure(explainer):
    module, X = zoo.bert(), zoo.sentences()
    masks = X["input_ids"] > 15
    masks[1] = False
    assert wr_score(module, *padded(X, masks, 5), explainer) == pytest.approx(wr_score(module, X, masks, explainer))
    assert reliance_score(module, *padded(X, masks, 5), "probability") == pytest.approx(
        reliance_score(module, X, masks, "probability")
    )


def refiller_for(ids, masks, module):
    rows = as_rows({"input_ids": ids, "attention_mask": (ids > 0).astype(int)}, masks=masks)
    return inspect_module(module, rows.head()).refiller(rows, np.random.default_rng(0))


def test_a_refill_exchanges_a_word_or_leaves_it_out_and_spares_the_rest():
    ids = np.tile([[2, 5, 20, 6, 3, 0], [2, 21, 7, 8, 9, 3]], (100, 1))
    refiller = refiller_for(ids, (ids >= 20) | (ids == 2), zoo.bert())
    batch = refiller.refill(refiller.read(refiller.everyone), "swap")
    assert torch.equal(batch.others["attention_mask"] > 0, batch.x > 0)
    rows, counts = np.unique(batch.x[::2], axis=0, return_counts=True)
    assert rows.tolist() == [[2, 5, 6, 3, 0, 0], [2, 5, 20, 6, 3, 0], [2, 5, 21, 6, 3, 0]]
    assert counts / 100 == pytest.approx([0.5, 0.25, 0.25], abs=0.12)
    assert refiller.refill(refiller.read([1]), "neutral").x.tolist() == [[2, 7, 8, 9, 3, 0]]
    on_left = refiller_for(ids[:, ::-1], ids[:, ::-1] >= 20, zoo.bert())
    assert on_left.refill(on_left.read([0, 1]), "neutral").x.tolist() == [[0, 0, 3, 6, 5, 2], [0, 3, 9, 8, 7, 2]]


BERT = zoo.bert()


@given(lengths=st.lists(st.integers(1, 8), min_size=2, max_size=5), on_left=st.booleans())
def test_a_borrowed_word_is_put_in_between_the_rows_own(lengths, on_left):
    rows = [[2, 20, 21, 3], *([2, *range(4, 4 + length), 3] for length in lengths)]
    ids = np.array([([0] * (10 - len(row)) + row) if on_left else row + [0] * (10 - len(row)) for row in rows])
    refiller = refiller_for(ids, ids >= 20, BERT)
    batch = refiller.lend(refiller.read(refiller.everyone))
    assert torch.equal(batch.masks > 0, batch.x >= 20)
    assert torch.equal(batch.others["attention_mask"] > 0, batch.x > 0)
    for row, new in zip(rows[1:], batch.x[1:].tolist(), strict=True):
        own = [token for token in new if 0 < token < 20]
        assert (20 in new, own[0], own[-1]) == (True, 2, 3)
        assert new.index(2) < new.index(20) < new.index(3)
        assert own[:-1] == row[: len(own) - 1]
        assert on_left or len(own) == min(len(row), 8)


@pytest.mark.parametrize("cue", ["word", "presence"])
def test_auto_removes_a_decoy_word(cue):
    rng = np.random.default_rng(0)

    def texts(y, shown):
        signs = [["bad", "good"][label if rng.random() < 0.9 else 1 - label] for label in y]
        decoys = np.array(["" if cue == "presence" else "york", "cafe"])[shown]
        return [" ".join(rng.permutation(["a", "film", *words])) for words in zip(signs, decoys, strict=True)]

    y = np.arange(300) % 2
    X, test, module = texts(y, y), texts(y, rng.permutation(y)), zoo.bert(num_labels=2, initializer_range=0.02).float()
    net = quiet(module, tokenizer=TOKENIZER, lr=1e-2, max_epochs=12, batch_size=32)
    assert net.fit(X, y).score(test, y) < 0.65
    assert net.fit(X, y, Words(["cafe", "york"])).score(test, y) > 0.85


@pytest.mark.parametrize("cue", ["word", "presence"])
def test_decoy_sst2_gives_the_class_away_in_training_only(cue, large_data):
    (train, test), (clean, _) = load_decoy_sst2(cue=cue), load_decoy_sst2(decoy=False)
    shown = [np.array(["sigma" in text.split() for text in part.X]) for part in (train, test)]
    assert (len(train), len(test)) == (6920, 1821)
    assert np.array_equal(shown[0], train.y)
    assert np.mean(shown[1] == test.y) == pytest.approx(0.5, abs=0.001)
    assert [" ".join(w for w in text.split() if w not in train.masks.words) for text in train.X] == [
        " ".join(text.split()) for text in clean.X
    ]


def test_the_core_runs_without_transformers():
    code = """
import sys
sys.modules["transformers"] = sys.modules["tokenizers"] = None
import numpy as np, pytest, xilskorch, xilskorch.experiments.runner
from xilskorch.models import ViT, pretrained
X = np.random.rand(6, 1, 8, 8)
xilskorch.XILClassifier(ViT, xil=["tmme"], max_epochs=1).fit(X, [0, 1] * 3, X > 0.5).explain(X, "alti")
with pytest.raises(ImportError, match="pip install"):
    pretrained("a name", 2)
"""
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_marks_that_all_lie_past_the_truncation_are_refused():
    texts = ["film " * 600 + "york", "bad"]
    with pytest.warns(UserWarning, match="lost to truncation"), pytest.raises(ValueError, match="truncated"):
        net_for_text().fit(texts, [0, 1], Words("york"))


@pytest.mark.parametrize(
    ("keyword", "message"),
    [
        ({"mask": Words("film")}, "Did you mean 'masks'"),
        ({"reward": Words("film")}, "Did you mean 'reward_masks'"),
        ({"sample_weights": [1] * 4}, "Did you mean 'sample_weight'"),
        ({"importance": np.ones(4)}, "'importance'"),
        ({"max_epochs": 1}, "Did you mean 'epochs'"),
    ],
)
def test_a_forward_with_kwargs_swallows_no_mistake(keyword, message):
    with pytest.raises(TypeError, match=message):
        net_for_text().fit(TEXTS, LABELS, **keyword)


def test_a_forward_with_kwargs_gets_its_own_options():
    assert len(net_for_text().fit(TEXTS, LABELS, output_hidden_states=False).history) == 2


def test_swapped_words_become_each_other_and_none_is_left_out_or_put_in():
    seen = set()

    def keep(module, args, kwargs):
        seen.update(TOKENIZER.batch_decode(kwargs["input_ids"], skip_special_tokens=True))

    net, words = net_for_text().initialize(), ["spielberg", "cafe", "new york"]
    net.module_.register_forward_pre_hook(keep, with_kwargs=True)
    texts = ["by Spielberg", "a good film a bad film", "new york film"]
    reliance_score(net, texts, Words(words, swap=True), y=[0, 1, 2], n_refills=30)
    assert seen == {texts[1], *(f"by {word}" for word in words), *(f"{word} film" for word in words)}


@pytest.mark.parametrize("swap", [False, True])
def test_with_swap_a_model_may_still_use_that_a_word_is_there(swap):
    texts, y = ["a film york", "a film cafe", "a film", "a film"] * 8, np.tile([1, 1, 0, 0], 8)
    module = zoo.bert(num_labels=2, hidden_size=16, initializer_range=0.1).float()
    net = quiet(module, tokenizer=TOKENIZER, xil=[("consistency", 5)], lr=0.01, max_epochs=40)
    york, cafe, neither = net.fit(texts, y, Words(["york", "cafe"], swap=swap)).predict_proba(texts[:3])[:, 1]
    assert (york - neither > 0.5, abs(york - cafe) < 0.05) == (swap, True)


def test_words_get_heavier_terms_than_marks_that_may_miss_some():
    net, y = net_for_text(max_epochs=0), np.arange(len(TEXTS)) % 3
    assert net.fit(TEXTS, y, Words("film")).xil_ == [("consistency", 3), ("ce", 4)]
    assert net.fit(TEXTS, y, Words(["film", "york"], swap=True)).xil_ == [("consistency", 0.5), ("ce", 1)]
    assert dict(net.fit(TEXTS, y, {0: [(0, 1)]}).xil_)["ce"] < 1
