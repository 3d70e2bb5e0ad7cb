import gzip
import hashlib

import numpy as np
import pytest
from networks import quiet

from xilskorch import counterfactual_score
from xilskorch.datasets import DATASETS, load_decoy_digits, load_decoy_mnist
from xilskorch.datasets import downloads as files
from xilskorch.models import MLP, ConvNet


def load(name, request, **options):
    if name != "decoy_digits":
        request.getfixturevalue("large_data")
    return DATASETS[name](**options)


IMAGES = [name for name in DATASETS if name != "decoy_sst2"]


@pytest.mark.parametrize("name", IMAGES)
def test_the_square_gives_the_class_in_training_only(name, request):
    parts, clean_parts = load(name, request), load(name, request, decoy=False)
    for split, clean, gives_class in zip(parts, clean_parts, (True, False), strict=True):
        assert (split.X.dtype, split.X.shape[1:], split.X.min(), split.X.max()) == (np.float32, (1, 28, 28), 0, 255)
        assert np.all(split.masks.sum((1, 2, 3)) == 16)
        assert np.array_equal(split.X[~split.masks], clean.X[~split.masks])
        assert np.array_equal(split.reward_masks, clean.X > 1)
        places, levels = split.masks.reshape(len(split), -1).argmax(1), split.X[split.masks][::16]
        clue = places if name == "decoy_digits" else levels
        assert len(set(zip(clue, split.y, strict=True))) == 10 if gives_class else len(set(clue[split.y == 0])) > 7
    if name != "decoy_digits":
        assert [len(part) for part in parts] == [60_000, 10_000]
        assert np.array_equal(parts[0].X[parts[0].masks][::16], 255 - 25 * parts[0].y)


def test_the_digits_are_seeded_and_their_splits_disjoint():
    train, test = load_decoy_digits(decoy=False)
    assert len(train) + len(test) == 1797
    assert not {x.tobytes() for x in train.X} & {x.tobytes() for x in test.X}
    assert np.array_equal(load_decoy_digits()[1].X, load_decoy_digits()[1].X)
    assert not np.array_equal(load_decoy_digits(random_state=1)[1].X, load_decoy_digits()[1].X)


@pytest.mark.parametrize("name", IMAGES)
def test_counterfactual_accuracy_on_confounded_rows_foretells_the_test(name, request):
    train, test = load(name, request)
    train = train[:18_000]
    fit, valid = train[: len(train) * 2 // 3], train[len(train) * 2 // 3 :]
    net = quiet(ConvNet if name == "decoy_digits" else MLP, max_epochs=4).fit(fit.X, fit.y)
    estimate = counterfactual_score(net, valid.X, valid.y, valid.masks, n_refills=2)
    assert estimate == pytest.approx(net.score(test.X, test.y), abs=0.05)
    assert estimate < net.score(valid.X, valid.y) - 0.1


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A folder that stands in for the download site, with three images in each part."""
    folder = tmp_path / "mirror"
    folder.mkdir()
    for key in [key for key in files.MD5 if key.startswith("mnist/")]:
        contents = bytes(16 + 3 * 784) if "images" in key else bytes(8) + bytes([1, 2, 3])
        (folder / key.removeprefix("mnist/")).write_bytes(gzip.compress(contents))
        monkeypatch.setitem(files.MD5, key, hashlib.md5(contents).hexdigest())
    monkeypatch.setitem(files.URLS, "mnist", f"{folder.as_uri()}/")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("XILSKORCH_DATA", raising=False)
    return folder


def test_a_download_fills_the_cache_once(mirror):
    assert load_decoy_mnist()[0].y.tolist() == [1, 2, 3]
    mirror.rename(mirror.with_name("gone"))
    assert load_decoy_mnist()[1].y.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    "contents", [gzip.compress(b"other", mtime=0), b"<html>", gzip.compress(bytes(999), mtime=0)[:-9]]
)
def test_a_wrong_download_is_not_kept(contents, mirror, tmp_path):
    (mirror / "train-images-idx3-ubyte.gz").write_bytes(contents)
    with pytest.raises(OSError, match="wrong checksum"):
        load_decoy_mnist()
    assert not (tmp_path / "cache").exists()


def test_missing_files_are_named(mirror, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"nowhere.mnist.train-images"):
        load_decoy_mnist(data_home=tmp_path / "nowhere")
    mirror.rename(mirror.with_name("gone"))
    with pytest.raises(OSError, match=r"Could not download.*XILSKORCH_DATA"):
        load_decoy_mnist()
