import numpy as np
import pandas as pd
import pytest
from folders import patients, save, write_spec
from scipy import ndimage
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from stickers import humming_series, pooling_cnn, striped_images

from xilskorch import Columns, Words, XILClassifier, load_data, scan
from xilskorch.discovery.association import Association
from xilskorch.discovery.sample import Sample


def coverage(suspect, X, masks):
    """The shares of the true masks, and of the rest, that a suspect covers."""
    found, true = np.broadcast_arrays(np.asarray(suspect.masks_for(X)), masks)
    return found[true].mean(), found[~true].mean()


def sentences(count, seed=0):
    rng = np.random.default_rng(seed)
    return [" ".join(f"w{word}" for word in rng.integers(200, size=10)) for _ in range(count)]


class Follows:
    """A model that says what one column says."""

    def __init__(self, column):
        self.column, self.classes_ = column, np.arange(2)

    def predict_proba(self, X):
        return np.eye(2)[(np.asarray(X)[:, self.column] > 0.5).astype(int)]


@pytest.mark.parametrize("n_classes", [2, 5])
def test_association_is_the_balanced_accuracy_above_chance(n_classes):
    rng = np.random.default_rng(n_classes)
    sample = Sample.of(rng.choice(n_classes, 600, p=rng.dirichlet([9] * n_classes)), 600, rng)
    truth = sample.classes[sample.held_out]
    guesses = np.where(rng.random(len(truth)) < 0.6, truth, rng.integers(n_classes, size=len(truth)))
    assert Association.of(guesses, sample).score == pytest.approx(
        balanced_accuracy_score(truth, guesses, adjusted=True)
    )


def test_the_effect_tells_which_of_two_telling_columns_a_model_follows():
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    X = np.column_stack([y + rng.normal(0, 0.2, 400), rng.normal(size=400), y + rng.normal(0, 0.1, 400)])
    for column, other in ((0, 2), (2, 0)):
        first, second = scan(Follows(column), X, y)
        assert (first.name, second.name) == (f"column {column}", f"column {other}")
        assert (first.effect, second.effect) == (pytest.approx(1, abs=0.05), 0)
        assert first.masks.any(0).tolist() == [place == column for place in range(3)]


def test_a_place_is_found_in_a_model_without_errors_and_accepting_it_fixes_that(cheater, digits):
    train, test = digits
    suspect = scan(cheater, train.X, train.y)[0]
    assert (suspect.kind, suspect.association > 0.95, suspect.effect > 0.1) == ("patch", True, True)
    fixed = XILClassifier(cheater.module_, max_epochs=6, verbose=0, random_state=0).fit(train.X, train.y, suspect.masks)
    assert cheater.score(test.X, test.y) < 0.8 < 0.9 < fixed.score(test.X, test.y)


def test_a_thing_that_roams_is_found_in_other_rows_too():
    X, y, _ = striped_images(400)
    net = XILClassifier(pooling_cnn, max_epochs=10, batch_size=32, lr=0.02, verbose=0, random_state=0).fit(X, y)
    suspect, (others, _, masks) = scan(net, X, y)[0], striped_images(100, seed=1, fair=True)
    inside, outside = coverage(suspect, others, masks)
    assert (suspect.kind, suspect.effect > 0.5, inside > 0.85, outside < 0.3) == ("patch", True, True, True)
    with pytest.raises(ValueError, match="but the scanned ones"):
        suspect.masks_for(others[:, :, :10])


def test_a_second_shortcut_comes_up_once_the_first_is_marked():
    X, y, masks = striped_images(400)
    X[:, :, :3, :3], corner = np.float32([[0, 2, 0], [2, 2, -1]])[y, :, None, None], np.zeros((1, 1, 20, 20), bool)
    corner[..., :3, :3] = True
    assert "top left corner" in scan(None, X, y)[0].name
    assert coverage(scan(None, X, y, corner)[0], X, masks & ~corner)[0] > 0.9


def test_a_harmless_sticker_is_no_suspect():
    X, y, masks = striped_images(400, fair=True)
    covers = [coverage(suspect, X, masks) for suspect in scan(None, X, y) if suspect.kind == "patch"]
    assert all(inside < outside + 0.25 for inside, outside in covers)


def test_channels_may_come_last():
    X, y, masks = (part.transpose(0, 2, 3, 1) if part.ndim > 1 else part for part in striped_images(corners=[(0, 0)]))
    suspect = scan(None, X, y)[0]
    assert (suspect.name, coverage(suspect, X, masks)[0]) == ("a patch at the top left corner", 1)


def test_a_background_is_found_around_its_subject():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    distances = np.hypot(*(np.indices((24, 24))[:, None] - rng.uniform(10, 13, (2, 200, 1, 1))))
    behind = (distances > 7)[:, None]
    colours = np.float32([[0.2, 0.3, 0.8], [0.8, 0.7, 0.3]])[y, :, None, None]
    X = np.where(behind, colours, np.float32([0.1, 0.7, 0.1])[:, None, None]) + rng.normal(0, 0.03, (200, 3, 24, 24))
    suspects = scan(None, X, y)
    assert [suspect.kind for suspect in suspects if suspect.masks is not None] == ["background"]
    assert coverage(suspects[0], X, behind) == (pytest.approx(1, abs=0.08), pytest.approx(0, abs=0.08))


def test_spans_of_series():
    X, y, masks = humming_series(400)
    suspect = scan(None, X, y)[0]
    inside, outside = coverage(suspect, X, masks)
    assert (suspect.kind, inside > 0.9, outside < 0.1) == ("span", True, True)
    X = np.random.default_rng(0).normal(size=(400, 1, 64))
    X[:, :, 20:24] = 6 * y[:, None, None] - 3
    assert scan(None, X, y)[0].name == "the steps 19 to 24"


@pytest.mark.parametrize("name", ["brightness", "sharpness", "size of the photo", "file type"])
def test_properties_of_whole_photos(name, tmp_path):
    rng = np.random.default_rng(0)
    for number in range(120):
        is_odd, side = number % 2, 20 + 10 * (number % 2) * (name == "size of the photo")
        blur = 0.6 + is_odd * (name == "sharpness")
        photo = ndimage.gaussian_filter(rng.normal(size=(side, side)), blur)
        photo = np.uint8(100 + 20 * photo / photo.std() + 30 * is_odd * (name == "brightness"))
        suffix = "jpg" if is_odd and name == "file type" else "png"
        save(photo, tmp_path / f"photos/{is_odd}/{number}.{suffix}")
    train = load_data(write_spec(tmp_path, {"images": "photos", "size": 20}))[0]
    net = XILClassifier(lambda: pooling_cnn(channels=1), max_epochs=1, verbose=0).fit(train.X, train.y)
    (suspect,) = (suspect for suspect in scan(net, train.X, train.y) if suspect.name == f"the {name}")
    assert (suspect.kind, suspect.masks, suspect.association > 0.9, suspect.effect >= 0) == ("property", None, 1, 1)


def test_whole_phrases_and_relatives():
    y, texts = np.arange(600) % 2, sentences(600)
    for row in range(1, 600, 6):
        texts[row] += " Sent from my <b>phone."
    for row in range(0, 600, 4):
        texts[row] = f"{('nurse', 'nurses')[row // 4 % 2]} {texts[row]}"
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(texts, y)
    suspects = scan(model, texts, y)
    assert sorted(sorted(suspect.masks.words) for suspect in suspects) == [
        ["nurse", "nurses"],
        ["sent from my <b>phone."],
    ]
    assert all(isinstance(suspect.masks, Words) and suspect.effect > 0.2 for suspect in suspects)
    assert all(suspect.masks.spans([texts[row]])[0] for suspect in suspects for row in suspect.rows)
    assert "<b>phone" not in suspects._repr_html_()


def test_the_words_of_a_form_are_no_part_of_a_phrase():
    texts = [f"Seen at {('St Mary', 'home')[row % 4 > 0]} today {text}" for row, text in enumerate(sentences(400))]
    assert {*scan(None, texts, np.arange(400) % 4 > 0)[0].masks.words} == {"st mary", "home"}


def test_one_of_very_many_columns():
    X, y = np.random.default_rng(0).normal(size=(200, 1000)), np.arange(200) % 2
    X[:, 777] += 3 * y
    assert [suspect.name for suspect in scan(None, X, y)] == ["column 777"]


def test_missing_cells_proxies_and_the_order_of_a_table():
    table = patients(600).sort_values("diagnosis", kind="stable")
    y, rng = table.pop("diagnosis"), np.random.default_rng(1)
    site = rng.integers(4, size=600)
    table = table.assign(
        weight=table.weight.fillna(2500).where(y == "ill"),
        hospital=site,
        ward=np.where(rng.random(600) < 0.9, site, 0) * 10,
    )
    suspects = scan(None, table, y, Columns(["hospital"]))
    assert {suspect.name: suspect.kind for suspect in suspects} == {
        "whether weight is missing": "column",
        "marker": "column",
        "ward, a proxy of hospital": "column",
        "the order of the rows": "property",
    }
    assert suspects.to_frame().columns.tolist() == ["name", "kind", "association", "effect"]


def test_noise_gives_nothing():
    alarms = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        y = rng.integers(2 + seed % 3, size=300)
        shapes = [(20,), *([(1, 32), (1, 12, 12)] if seed < 2 else [])]
        alarms += sum(
            bool(scan(None, X, y)) for X in (sentences(300, seed), *(rng.normal(size=(300, *s)) for s in shapes))
        )
    assert alarms <= 1


def test_copies_of_rows_do_not_confirm_each_other():
    y = np.random.default_rng(0).integers(2, size=60)
    assert not scan(None, sentences(60) * 10, np.tile(y, 10))


def test_a_scan_repeats_and_leaves_the_random_state_alone():
    X, y, _ = humming_series()
    before = np.random.get_state()[1].copy()
    pd.testing.assert_frame_equal(scan(None, X, y).to_frame(), scan(None, X, y).to_frame())
    assert (np.random.get_state()[1] == before).all()


def test_too_few_rows_and_volumes_are_refused():
    with pytest.raises(ValueError, match="two classes with 6 rows"):
        scan(None, np.zeros((8, 3)), np.arange(8) % 2)
    with pytest.raises(ValueError, match="not rows of shape"):
        scan(None, np.zeros((20, 1, 8, 8, 8)), np.arange(20) % 2)
