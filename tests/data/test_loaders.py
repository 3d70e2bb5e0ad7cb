"""A DataLoader, a Hugging Face data set and a Dataset of dicts give what arrays give."""

import itertools

import datasets
import numpy as np
import pandas as pd
import pytest
import torch
import zoo
from loops import Stream, table_mlp
from networks import TwoInputs, quiet, weights
from torch.utils.data import DataLoader, IterableDataset, StackDataset, SubsetRandomSampler, WeightedRandomSampler
from transformers import DataCollatorWithPadding

from xilskorch import WithMasks, Words, audit, compare, explain
from xilskorch.data import loaders

TEXTS, LABELS = ["A good film by Spielberg.", "Bad", "a bad film", "New York film"] * 3, np.arange(12) % 3
pytestmark = pytest.mark.filterwarnings("ignore:The model was trained on")

TABLES = {
    "loader": lambda X, y, masks: DataLoader(StackDataset(X, y, masks), batch_size=7, shuffle=True),
    "loader of a stream": lambda X, y, masks: DataLoader(Stream(X, y, masks), batch_size=7),
    "loader of dicts": lambda X, y, masks: DataLoader(StackDataset(features=X, label=y, masks=masks)),
    "dicts": lambda X, y, masks: StackDataset(input=X, labels=y, masks=masks, idx=range(120), name=["a"] * 120),
    "hugging face": lambda X, y, masks: datasets.Dataset.from_dict({"x": X, "label": y, "masks": masks}),
    "hugging face as tensors": lambda *data: TABLES["hugging face"](*data).with_format("torch"),
    "hugging face stream": lambda *data: TABLES["hugging face"](*data).to_iterable_dataset(),
}


@pytest.mark.parametrize("form", TABLES)
def test_a_table_in_any_form(form, table):
    module, rows = table_mlp(), TABLES[form](*table)
    expected, net = quiet(module).fit(*table), quiet(module).fit(rows)
    assert torch.equal(weights(net), weights(expected))
    assert net.score(rows) == expected.score(*table[:2])
    np.testing.assert_array_equal(explain(module, rows), explain(module, table[0]))
    pd.testing.assert_frame_equal(*(audit(module, *data, explainers=["saliency"]) for data in ([rows], table)))


def texts_as(form, tokenizer):
    raw = datasets.Dataset.from_dict({"sentence": TEXTS, "label": LABELS, "idx": range(12)})
    tokenized = raw.map(lambda rows: tokenizer(rows["sentence"]), batched=True)
    if form == "loader":
        collate = DataCollatorWithPadding(tokenizer)
        return DataLoader(tokenized.remove_columns("sentence"), batch_size=5, collate_fn=collate)
    return raw if form == "strings" else tokenized


@pytest.mark.parametrize("form", ["strings", "tokenized", "loader"])
def test_texts_in_any_form(form):
    module, tokenizer, words = zoo.bert(), zoo.tokenizer(), Words("spielberg")
    rows, params = texts_as(form, tokenizer), {"tokenizer": tokenizer, "batch_size": 3}
    expected, net = quiet(module, **params).fit(TEXTS, LABELS, words), quiet(module, **params).fit(rows, masks=words)
    torch.testing.assert_close(weights(net), weights(expected))
    found = audit(net, rows, masks=words, explainers=["saliency"])
    pd.testing.assert_frame_equal(found, audit(net, TEXTS, LABELS, words, explainers=["saliency"]))
    assert compare(expected, net, rows, masks=words).attrs["verdict"] == "unproven"
    with pytest.raises(ValueError, match="matches nothing"):
        net.fit(rows, masks=Words("kubrick"))


def test_maps_of_rows_that_were_padded_per_batch_are_padded_alike(monkeypatch):
    module, tokenizer = zoo.bert(), zoo.tokenizer()
    monkeypatch.setattr("xilskorch.probe.Layout.rows_per_pass", 2)
    expected = explain(module, dict(tokenizer(TEXTS, padding=True, return_tensors="np")))
    np.testing.assert_allclose(explain(module, texts_as("tokenized", tokenizer)), expected, atol=1e-10)


def test_a_dict_gives_forward_all_that_it_names(table):
    (X, y, masks), module, sites = table, TwoInputs(), np.arange(120) % 3
    rows = StackDataset(site=sites, values=X, label=y, reward_masks=~masks, idx=range(120))
    expected = quiet(module).fit({"site": sites, "values": X}, y, reward_masks=~masks)
    assert torch.equal(weights(quiet(module).fit(rows)), weights(expected))


@pytest.mark.parametrize("sampler", [SubsetRandomSampler([5, 2, 9]), [5, 2, 9]])
def test_rows_that_a_sampler_holds_out_stay_out(sampler, table):
    module, loader = table_mlp(), DataLoader(StackDataset(*table), sampler=sampler)
    np.testing.assert_allclose(explain(module, loader), explain(module, table[0][[5, 2, 9]]))
    assert len(WithMasks(loader, table[2][:3])) == len(quiet(module).fit(loader).trained_on_) == 3


def test_a_samplers_weights_are_not_dropped_in_silence(table):
    with pytest.warns(UserWarning, match="class_weight"):
        quiet(table_mlp()).fit(DataLoader(StackDataset(*table), sampler=WeightedRandomSampler(np.ones(120), 10)))


class Endless(IterableDataset):
    def __iter__(self):
        return itertools.repeat((np.zeros(5), 0))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda X, y, masks: DataLoader(Endless()), "XILLoss"),
        (lambda X, y, masks: DataLoader(StackDataset(X, y), batch_size=None), "batch_size=None"),
        (lambda X, y, masks: StackDataset(a=X, b=X, label=y), r"entries \['a', 'b', 'label'\]"),
        (lambda X, y, masks: StackDataset(input=X, label=y, mask=masks), "Rename it to 'masks'"),
        (lambda *data: datasets.DatasetDict(train=TABLES["hugging face"](*data)), r"X\['train'\]"),
    ],
)
def test_rows_that_cannot_be_read_are_refused_with_the_remedy(make, message, table, monkeypatch):
    monkeypatch.setattr(loaders, "MOST_STREAMED_ROWS", 100)
    with pytest.raises((ValueError, TypeError), match=message):
        quiet(table_mlp()).fit(make(*table))
