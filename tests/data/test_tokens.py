"""Texts under tokenizers of any kind: their words, their padding and their memory."""

import tracemalloc

import families
import numpy as np
import pytest
from networks import quiet

from xilskorch import Words, XILClassifier, XILLoss
from xilskorch.data.fingerprints import fingerprints
from xilskorch.data.reading import as_rows
from xilskorch.probe import inspect_module, tokenizer_for

TEXTS = ["the film, by spielberg, was good", "so bad", "spielberg was dull", "a plot"]


def xlnet():
    return families.text_model("XLNet"), families.tokenizer("sentencepiece", padding_side="left")


@pytest.mark.parametrize("kind", ["wordpiece", "bytes", "sentencepiece", "unsplit"])
def test_a_marked_word_takes_all_its_tokens_and_its_space(kind):
    tokenizer = tokenizer_for(None, families.tokenizer(kind))
    batch = as_rows(["the glob was good"], masks=Words("glob"), tokenizer=tokenizer).head()
    assert batch.x[~batch.masks].tolist() == tokenizer.encode(["the was good"])["input_ids"][0]
    assert batch.x[batch.masks].tolist() == tokenizer.ids_of("glob")


def test_words_in_any_script_stay_whole():
    net = XILClassifier(families.text_model("Bloom"), tokenizer=families.tokenizer("bytes")).initialize()
    assert [*net.explain(["हिन्दी  İstanbul, 猫狗 🙂"])[0].index] == ["हिन्दी", "İstanbul", ",", "猫", "狗", "🙂"]


def test_masks_follow_padding_on_the_left():
    model, given = xlnet()
    own = given(TEXTS, padding=True, return_tensors="np")["input_ids"]
    by_rule = as_rows(TEXTS, masks=Words("spielberg"), tokenizer=tokenizer_for(model, given))
    assert np.array_equal(by_rule.head().x, own)
    by_array = as_rows(TEXTS, masks=by_rule.head().masks, tokenizer=by_rule.tokenizer)
    for rows in (by_rule, by_array):
        short = rows.batch([1, 2])
        assert given.decode(short.x[short.masks]).strip() == "spielberg"
    assert fingerprints(by_rule.head())[1] == fingerprints(by_rule.batch([1]))[0]
    assert XILLoss(model, tokenizer=given)(TEXTS, [0, 1, 0, 1], masks=Words("spielberg")).terms["consistency"] > 0


def test_refills_keep_the_padding_on_the_left_and_use_it_for_lent_words():
    model, given = xlnet()
    rows = as_rows(TEXTS, masks=Words("spielberg"), tokenizer=tokenizer_for(model, given))
    network = inspect_module(model, rows.head())
    refiller, batch = network.refiller(rows, np.random.default_rng(0)), network.prepare(rows.head())
    lent = refiller.lend(batch)
    assert lent.x[1][lent.present[1] & (lent.masks[1] == 0)].tolist() == given("so bad")["input_ids"]
    for changed in (lent, refiller.refill(batch, "neutral")):
        assert (changed.present.int().diff(dim=1) >= 0).all()


def test_one_long_text_does_not_widen_all_rows():
    texts, tokenizer = ["so bad"] * 5000 + ["the film " * 2000], tokenizer_for(None, families.tokenizer("wordpiece"))
    tracemalloc.start()
    rows = as_rows(texts, masks=Words("bad"), tokenizer=tokenizer)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.shape[0] * rows.shape[1] / 2
    assert rows.batch([0, 1]).masks.shape[1] < 10


def test_pairs_may_come_as_the_tokenizers_output():
    tokenizer = families.tokenizer("wordpiece")
    net = quiet(families.text_model("Bert"), tokenizer=tokenizer)
    assert (
        len(net.fit(tokenizer(TEXTS, TEXTS[::-1], padding=True, max_length=32, truncation=True), [0, 1, 2, 0]).history)
        == 2
    )
