"""The kinds of X, y, masks and module outputs, and the errors for bad ones."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import skorch.dataset
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from networks import Text, Then, TwoInputs, cnn, mlp, quiet, weights
from scipy import sparse
from skorch.callbacks import Callback
from skorch.dataset import ValidSplit
from skorch.helper import SliceDict
from torch import nn
from torch.utils.data import TensorDataset

from xilskorch import WithMasks, wr_score
from xilskorch.models import MLP, ConvNet


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def dataset(*arrays):
    return TensorDataset(*map(torch.tensor, arrays))


class Listed(torch.utils.data.Dataset):
    def __init__(self, items):
        self.items = list(items)

    def __len__(self):
        return len(self.items)

    def __getitem__(self, row):
        return self.items[row]


FORMS = {
    "float64": lambda X, y, M: (X.astype(float), y.astype(np.int32), M.astype(float)),
    "float16": lambda X, y, M: (X.astype(np.float16), y.astype(float), M.astype(np.float16)),
    "bytes": lambda X, y, M: (X.astype(np.uint8), y.astype(np.uint8), M.astype(np.uint8) * 255),
    "uint16": lambda X, y, M: (X.astype(np.uint16), y, M.astype(np.uint16)),
    "big-endian": lambda X, y, M: (X.astype(">f4"), y, M.astype(">i2")),
    "lists": lambda X, y, M: (X.tolist(), y.tolist(), M.tolist()),
    "tensors": lambda X, y, M: (torch.tensor(X, requires_grad=True), torch.tensor(y), torch.tensor(M)),
    "bfloat16": lambda X, y, M: (torch.tensor(X).bfloat16(), y, torch.tensor(M).bfloat16()),
    "read-only": lambda X, y, M: (read_only(X), read_only(y), read_only(M)),
    "reversed strides": lambda X, y, M: (X[::-1, ::-1].copy()[::-1, ::-1], y, np.asfortranarray(M)),
    "frames": lambda X, y, M: (
        pd.DataFrame(X, columns=[*"abcde"], index=np.arange(120)[::-1]).astype({"a": "Int64", "b": int}),
        pd.Series(y, dtype="category"),
        pd.DataFrame(M, columns=[*"abcde"]).astype({"a": float})[[*"edcba"]],
    ),
    "sparse": lambda X, y, M: (sparse.coo_matrix(X), y, sparse.csr_array(M)),
    "dict": lambda X, y, M: ({"input": X}, y, M),
    "SliceDict": lambda X, y, M: (SliceDict(input=X), y, M),
    "carrier": lambda X, y, M: (WithMasks(X, M), y, None),
    "Dataset with masks": lambda X, y, M: (dataset(X, y, M), None, None),
    "Dataset beside masks": lambda X, y, M: (dataset(X, y), None, M),
    "Dataset in a carrier": lambda X, y, M: (WithMasks(dataset(X, y), M), y, None),
    "Dataset with None": lambda X, y, M: (
        Listed(zip(X, y, [m if m.any() else None for m in M], strict=True)),
        None,
        None,
    ),
    "skorch Dataset": lambda X, y, M: (skorch.dataset.Dataset(X, y), None, M),
}


@pytest.mark.parametrize("size", ["all", "auto"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_same_data_trains_the_same_model(form, size, table):
    rng = np.random.default_rng(0)
    X, y, masks = rng.integers(9, size=(120, 5)).astype(np.float32), table[1], rng.random((120, 5)) < 0.2
    params = {"xil": [("rrr", 10), ("ce", 1)], "feedback_batch_size": size, "batch_size": 32}
    params |= {"train_split": ValidSplit(4, stratified=True)}
    module = mlp()
    expected = quiet(module, **params).fit(X, y, masks=masks)
    other_X, other_y, other_masks = FORMS[form](X, y, masks)
    net = quiet(module, **params).fit(other_X, other_y, masks=other_masks)
    assert torch.equal(weights(net), weights(expected))
    assert np.array_equal(net.predict(other_X), expected.predict(X))
    assert net.score(other_X, other_y) == expected.score(X, y)
    assert wr_score(net, other_X, other_masks) == wr_score(expected, X, masks)


def test_masks_may_be_shared_and_may_lack_the_channel_axis(images):
    X, y, masks, _ = images
    module, shared = cnn(), masks[:1]
    full = np.broadcast_to(shared[:, None], X.shape)
    forms = [full, full[:1], full[:, 0], full[:, :1], shared]
    fits = [weights(quiet(module, xil=[("rrr", 9), ("rrr_g", 1)]).fit(X, y, masks=m)) for m in forms]
    assert all(torch.equal(fit, fits[0]) for fit in fits)


def test_masks_pick_their_entry_of_a_dict(table):
    X, y, masks = table
    inputs = {"site": np.arange(120) % 3, "values": X}
    net = quiet(TwoInputs, xil=[("rrr", 1)]).fit(inputs, y, masks=masks)
    assert net.history[-1, "rrr"] > 0
    assert net.explain(inputs).shape == X.shape


def test_token_rows_may_have_another_length_later():
    X, y = np.random.default_rng(0).integers(20, size=(8, 6), dtype=np.int32), np.arange(8) % 2
    net = quiet(Text, xil=["rrr", "ce", "cdep"]).fit(X, y, masks=X == 3)
    assert net.explain(X[:, :4]).shape == (8, 4)


def test_a_collate_function_pads_a_dataset():
    def pad(items):
        X, y, masks = zip(*items, strict=True)
        return [nn.utils.rnn.pad_sequence(X, True), torch.tensor(y), nn.utils.rnn.pad_sequence(masks, True)]

    rows = Listed((torch.arange(1, n), n % 2, torch.arange(1, n) == 4) for n in range(3, 11))
    net = quiet(
        Text,
        xil=["rrr", "ce", "expected_gradients"],
        batch_size=3,
        iterator_train__collate_fn=pad,
        iterator_valid__collate_fn=pad,
    ).fit(rows)
    assert net.history[-1, "rrr"] > 0
    assert net.predict(rows).shape == (8,)


@pytest.mark.parametrize("labels", [["no", "yes"], [3, 7], [1, 2], [-1, 1], [False, True], [2.0, 5.0]])
def test_any_labels_come_back_and_are_validated_rightly(labels, table):
    X, y, _ = table
    y = np.array(labels)[y]
    net = quiet(MLP, train_split=ValidSplit(4, stratified=True), max_epochs=8).fit(X, y)
    assert np.array_equal(net.predict(X), y)
    assert net.predict(X).dtype == y.dtype
    assert net.history[-1, "valid_acc"] == 1


def test_integer_labels_index_a_module_with_more_outputs(table):
    X, y, _ = table
    net = quiet(mlp(5, 10), lr=0.1, max_epochs=10).fit(X, 3 + 4 * y)
    assert net.classes_.tolist() == list(range(10))
    assert np.array_equal(net.module_(torch.tensor(X)).argmax(1), 3 + 4 * y)


def test_classes_and_a_label_map_give_the_output_order(table):
    X, y, _ = table
    labels, order = np.array(["b", "a"])[y], ["c", "b", "a"]
    configured = mlp(5, 3)
    configured.config = SimpleNamespace(id2label=dict(enumerate(order)))
    for net in (quiet(MLP, classes=order), quiet(configured)):
        net.set_params(lr=0.05, max_epochs=10).fit(X, labels)
        assert net.output_classes_.tolist() == order
        assert np.array_equal(net.forward(X).argmax(1), 1 + y)
        assert net.classes_.tolist() == ["a", "b", "c"]
        assert np.array_equal(net.predict_proba(X).argmax(1), 1 - y)


def test_partial_fit_keeps_its_classes(table):
    X, y, _ = table
    net = quiet(MLP).partial_fit(X[y == 0], ["a"] * 60, classes=["a", "b"])
    assert net.partial_fit(X[y == 1], ["b"] * 60).classes_.tolist() == ["a", "b"]
    with pytest.raises(ValueError, match=r"\['c'\].*classes="):
        net.partial_fit(X[:1], ["c"])


OUTPUTS = {
    "log-probabilities": lambda z: z.log_softmax(1),
    "probabilities": lambda z: z.softmax(1),
    "probabilities by hand": lambda z: z.exp() / z.exp().sum(1, keepdim=True),
    "one logit": lambda z: z[:, 1:] - z[:, :1],
    "one flat logit": lambda z: (z[:, 1] - z[:, 0]).squeeze(),
    "one probability": lambda z: torch.sigmoid(z[:, 1:] - z[:, :1]).squeeze(1),
    "one of two probabilities": lambda z: z.softmax(1)[:, 1],
    "object": lambda z: SimpleNamespace(logits=z),
    "dict": lambda z: {"logits": z},
    "tuple": lambda z: (z, z.sum()),
}


@pytest.mark.parametrize("kind", OUTPUTS)
def test_every_kind_of_output_trains_like_logits(kind, table):
    X, y, masks = table
    body, params = (mlp().double(), {"xil": [("rrr", 1)], "optimizer": torch.optim.SGD, "lr": 0.1, "batch_size": 17})
    expected = quiet(body, **params).fit(X, y, masks)
    net = quiet(Then(body, OUTPUTS[kind]), **params).fit(X, y, masks)
    assert net.history[:, "train_loss"] == pytest.approx(expected.history[:, "train_loss"])
    np.testing.assert_allclose(net.predict_proba(X), expected.predict_proba(X), atol=1e-9)


def test_one_logit_is_split_evenly(table):
    X, y, _ = table
    net = quiet(mlp(5, 1)).fit(X, y)
    logit = net.module_(torch.tensor(X))
    torch.testing.assert_close(net.forward(X), F.pad(logit, (1, 0)) - logit / 2)


@pytest.mark.parametrize(("model", "shape"), [(ConvNet, (3, 20, 33)), (ConvNet(), (1, 16, 16)), (MLP(), (4, 7))])
def test_bundled_models_size_themselves(model, shape):
    X = np.random.default_rng(0).random((12, *shape))
    assert quiet(model).fit(X, np.arange(12) % 4).predict_proba(X).shape == (12, 4)


def test_conv_net_is_the_papers_network():
    x, ours = torch.rand(3, 1, 28, 28), ConvNet()
    logits = ours(x)
    plain = nn.Sequential(
        *(ours.conv1, nn.ReLU(), nn.MaxPool2d(2), ours.conv2, nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), ours.hidden, nn.ReLU(), ours.head),
    )
    torch.testing.assert_close(logits, plain(x))
    assert [tuple(p.shape) for p in ours.parameters()][::2] == [(20, 1, 5, 5), (50, 20, 5, 5), (256, 800), (10, 256)]


class MustNotTrain(Callback):
    def on_train_begin(self, *args, **kwargs):
        raise AssertionError("training began")


def with_nan(array, value=np.nan):
    array = array.astype(float)
    array.flat[-1] = value
    return array


BAD = {
    "no row axis": (lambda X, y, M: {"masks": M[0]}, r"\(10, 10\).*\(12, 2, 10, 10\)"),
    "too few rows": (lambda X, y, M: {"masks": M[:5]}, r"\(5, 10, 10\).*\(12, 2, 10, 10\)"),
    "wrong size": (lambda X, y, M: {"masks": M[:, :9]}, r"\(12, 9, 10\).*\(12, 2, 10, 10\)"),
    "wrong channels": (lambda X, y, M: {"masks": np.stack([M] * 3, 1)}, r"\(12, 3, 10, 10\)"),
    "reward shape": (lambda X, y, M: {"reward_masks": M[:, 0]}, r"reward_masks has shape \(12, 10\)"),
    "above one": (lambda X, y, M: {"masks": M * 255.0}, "from 0 to 255.*masks > 0"),
    "negative": (lambda X, y, M: {"masks": M * -1.0}, r"weights in \[0, 1\]"),
    "NaN in masks": (lambda X, y, M: {"masks": with_nan(M)}, "masks.*NaN"),
    "text masks": (lambda X, y, M: {"masks": M.astype(str)}, "booleans, integers or floats"),
    "masks twice": (lambda X, y, M: {"X": WithMasks(X, M)}, "Drop one"),
    "masks twice in a Dataset": (lambda X, y, M: {"X": dataset(X, y, M)}, "Drop one"),
    "NaN in X": (lambda X, y, M: {"X": with_nan(X)}, "X contains NaN"),
    "infinity in X": (lambda X, y, M: {"X": torch.tensor(with_nan(X, -np.inf))}, "X contains infinity"),
    "NaN in a dict": (lambda X, y, M: {"X": {"input": with_nan(X)}}, r"X\['input'\] contains NaN"),
    "NaN in a Dataset": (lambda X, y, M: {"X": dataset(with_nan(X), y)}, "X contains NaN"),
    "Dataset's masks": (lambda X, y, M: {"X": dataset(X, y, M[:, :9]), "masks": None}, "masks has shape"),
    "uneven dict": (lambda X, y, M: {"X": {"a": X, "b": X[:5]}}, "same number of rows"),
    "X for another module": (lambda X, y, M: {"X": X[:, :1]}, r"cannot run on rows of shape \(1, 10, 10\)"),
    "NaN in y": (lambda X, y, M: {"y": with_nan(y)}, "y contains NaN"),
    "short y": (lambda X, y, M: {"y": y[:5]}, "12 and 5"),
    "no y": (lambda X, y, M: {"y": None}, "requires y"),
    "too many labels": (lambda X, y, M: {"y": np.arange(12)}, "12 classes.*3 outputs"),
    "too few names": (lambda X, y, M: {"y": ["a", "b"] * 6}, "2 classes.*3 outputs.*classes="),
    "no masks": (lambda X, y, M: {"masks": None}, "rrr needs masks"),
    "no reward masks": (lambda X, y, M: {"xil": ["hint"]}, "hint needs reward_masks"),
    "unknown method": (lambda X, y, M: {"xil": ["rrrg"]}, "Did you mean 'rrr_g'"),
    "negative lambda": (lambda X, y, M: {"xil": [("rrr", -1)]}, "λ of rrr"),
    "lambda as text": (lambda X, y, M: {"xil": [("rrr", "1e3")]}, "λ of rrr"),
    "not a term": (lambda X, y, M: {"xil": [3]}, "neither a method nor"),
    "misspelt keyword": (lambda X, y, M: {"mask": M}, "Did you mean 'masks'"),
}


@pytest.mark.parametrize("fault", BAD)
def test_bad_input_is_refused_before_training(fault, images):
    X, y, masks, _ = images
    change, message = BAD[fault]
    net = quiet(cnn(), xil=["rrr"], callbacks=[MustNotTrain()])
    with pytest.raises((ValueError, TypeError), match=message):
        net.fit(**{"X": X, "y": y, "masks": masks} | change(X, y, masks))


def test_a_mask_without_a_row_axis_is_refused_even_if_the_lengths_agree():
    X = np.zeros((10, 1, 10, 10))
    with pytest.raises(ValueError, match="row axis"):
        WithMasks(X, np.ones((10, 10)))


def test_reordered_columns_are_refused(table):
    X = pd.DataFrame(table[0], columns=[*"abcde"])
    net = quiet(MLP).fit(X, table[1])
    for call in (net.predict, net.explain):
        with pytest.raises(ValueError, match="same order"):
            call(X[[*"edcba"]])


@given(st.lists(st.integers(-6, 5), min_size=1), st.booleans())
def test_a_carrier_slices_x_and_masks_alike(index, as_dict):
    X = np.arange(6.0)[:, None] / 10
    part = WithMasks({"a": X} if as_dict else X, X, np.ones((1, 1)))[index, ...][::-1]
    assert np.array_equal(part.X["a"] if as_dict else part.X, X[index][::-1])
    assert np.array_equal(part.masks, X[index][::-1])
    assert part.reward_masks.shape == (1, 1)
    with pytest.raises(TypeError, match="drop its masks"):
        np.asarray(part)
