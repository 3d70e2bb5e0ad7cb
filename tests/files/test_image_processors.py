"""A pretrained model gets its photos as its own processor would give them, and marks stay on what they mark."""

import numpy as np
import pytest
import transformers as hf
from folders import by_name, save, write_spec
from networks import quiet
from PIL import Image

from xilskorch import FeedbackLoop, load_data
from xilskorch.models import MLP

PROCESSORS = {
    "ViT": {},
    "ViT without normalising": {"do_normalize": False},
    "ViT without scaling": {"do_rescale": False, "do_normalize": False},
    "Beit": {"size": {"height": 384, "width": 384}},
    "DeiT": {},
    "MobileViT": {},
    "MobileNetV2": {},
    "EfficientNet": {},
    "ConvNext": {"size": {"shortest_edge": 224}},
    "Levit": {},
    "PoolFormer": {},
    "CLIP": {},
    "Bit": {"size": {"shortest_edge": 256}},
}
SIZES = (90, 130), (300, 210), (64, 64), (100, 100)


def spec_for(name, folder, **data):
    processor = getattr(hf, f"{name.split()[0]}ImageProcessorPil")(**PROCESSORS[name])
    processor.save_pretrained(folder / "model")
    hf.ViTConfig().save_pretrained(folder / "model")
    for number, size in enumerate(SIZES):
        coarse = np.random.default_rng(number).integers(256, size=(9, 9, 3), dtype=np.uint8)
        save(Image.fromarray(coarse).resize(size[::-1]), folder / f"photos/{'ab'[number % 2]}/{number}.png")
    return write_spec(folder, {"images": "photos"} | data, model={"pretrained": "model"}), processor


@pytest.mark.parametrize("name", PROCESSORS)
def test_rows_equal_the_processors(name, tmp_path):
    spec, processor = spec_for(name, tmp_path)
    parts = load_data(spec)
    for row_name, row in by_name(parts).items():
        path = tmp_path / f"photos/{row_name}.png"
        expected = np.asarray(processor(Image.open(path))["pixel_values"][0])
        np.testing.assert_allclose(row, expected, atol=1e-4 * np.ptp(expected))
        assert np.array_equal(parts[0].preprocessing.read([path])[0][0], row)


def test_a_given_size_takes_the_whole_photo_in_the_models_colours(tmp_path):
    rows = by_name(load_data(spec_for("MobileViT", tmp_path, size=64)[0]))
    np.testing.assert_allclose(
        255 * rows["a/2"][::-1].transpose(1, 2, 0), Image.open(tmp_path / "photos/a/2.png"), atol=1e-3
    )


def test_masks_and_feedback_are_cut_as_their_photo_is(tmp_path):
    spec_for("ConvNext", tmp_path)
    stamp = np.zeros(SIZES[0], bool)
    stamp[30:60, 50:70] = True
    save(stamp, tmp_path / "photos/a/0.png")
    save(stamp, tmp_path / "masks/0.png")

    def misplaced(**data):
        parts = load_data(spec_for_photos(**data))
        is_white, is_marked = by_name(parts)["a/0"][0] > 0.1, by_name(parts, "masks")["a/0"][0]
        return (is_white != is_marked).sum() / is_white.sum()

    def spec_for_photos(**data):
        return write_spec(tmp_path, {"images": "photos"} | data, model={"pretrained": "model"})

    assert misplaced(masks="masks") < 0.1
    feedback = tmp_path / "spec.feedback.jsonl"
    for drawn_with, used_with in (({"size": 90}, {}), ({}, {"size": 90})):
        feedback.unlink(missing_ok=True)
        train = load_data(spec_for_photos(masks="masks", **drawn_with))[0]
        row = train.marked[0]
        FeedbackLoop(quiet(MLP), train.X, train.y, feedback=feedback).obtain([row], masks=[train.masks[row]])
        assert misplaced(**used_with) < 0.2  # each change of size may add a pixel all round
