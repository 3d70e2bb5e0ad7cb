import os
import struct
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from folders import by_name, loaded, photos, save, write_spec
from PIL import ExifTags, Image, ImageOps
from typer.testing import CliRunner

from xilskorch.cli import app
from xilskorch.experiments.spec_file import SpecError
from xilskorch.files import image_files as photos_module

RAW = {"images": "photos", "mean": 0, "std": 1}
MARK = np.zeros((20, 30), bool)
MARK[2:6, 3:12] = True
# The transposition that, stored with each EXIF orientation, shows an image as it was.
STORED = {2: 0, 3: 3, 4: 1, 5: 5, 6: 2, 7: 6, 8: 4}


def turned(values, orientation, tagged=True):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return Image.fromarray(values).transpose(STORED[orientation]), {"exif": exif} if tagged else {}


def test_subfolders_are_labels_and_the_scale_comes_from_training_rows(tmp_path):
    images = photos(tmp_path)
    train, test = loaded(tmp_path, images="photos")
    assert (len(train), len(test), train.masks) == (9, 3, None)
    assert all(name.startswith(label) for part in (train, test) for name, label in zip(part.names, part.y, strict=True))
    seen = np.stack([images[name[:-4]] for name in train.names])
    for name, row in by_name([train, test]).items():
        expected = (images[name] - seen.mean((0, 1, 2))) / seen.std((0, 1, 2))
        np.testing.assert_allclose(row, expected.transpose(2, 0, 1), atol=1e-5)


SAVED_AS = {
    "rgb": lambda image: image.convert("RGB"),
    "palette": lambda image: image.convert("P"),
    "rgba": lambda image: image.convert("RGBA"),
    "grey and alpha": lambda image: image.convert("LA"),
    "16-bit": lambda image: Image.fromarray(np.asarray(image).astype(np.uint16) * 257),
}


@pytest.mark.parametrize("suffix", [".PNG", ".tif"])
@pytest.mark.parametrize("mode", SAVED_AS)
def test_every_mode_gives_the_same_rows(mode, suffix, tmp_path):
    images = photos(tmp_path, grey=True)
    clean = loaded(tmp_path, images="photos")
    for name in [*images][::2]:
        (path := tmp_path / "photos" / f"{name}.png").unlink()
        save(SAVED_AS[mode](Image.fromarray(images[name])), path.with_suffix(suffix))
    for stray in (".DS_Store", "cat/._00.png", "cat/Thumbs.db", ".ipynb_checkpoints/1.png", "__MACOSX/cat/1.png"):
        (path := tmp_path / "photos" / stray).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("stray")
    for ours, theirs in zip(loaded(tmp_path, images="photos"), clean, strict=True):
        assert ours.X.shape[1:] == (1, 20, 30)
        np.testing.assert_allclose(ours.X, theirs.X, atol=1e-5)


def test_mixed_sizes_colours_and_transparency(tmp_path):
    photos(tmp_path)
    save(np.full((50, 40), 51, np.uint8), tmp_path / "photos/cat/grey.JPG")
    save(np.zeros((9, 9, 4), np.uint8), tmp_path / "photos/dog/clear.png")
    rows = by_name(loaded(tmp_path, **RAW | {"images": "photos/*/*.*g"}))
    np.testing.assert_allclose(rows["cat/grey"], np.full((3, 20, 30), 0.2), atol=1e-6)
    assert (rows["dog/clear"] == 1).all()
    assert loaded(tmp_path, images="photos", size=[8, 10], channels=1)[0].X.shape[1:] == (1, 8, 10)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("mask_is", ["upright", "stored", "tagged"])
@pytest.mark.parametrize("orientation", STORED)
def test_a_mask_follows_exif_rotation_or_the_doubt_is_named(orientation, mask_is, suffix, tmp_path):
    images = photos(tmp_path)
    image, options = turned(images["cat/00"], orientation)
    (tmp_path / "photos/cat/00.png").unlink()
    save(image, tmp_path / f"photos/cat/00.{suffix}", **options)
    assert np.array_equal(ImageOps.exif_transpose(Image.open(tmp_path / f"photos/cat/00.{suffix}")), images["cat/00"])
    mask, options = (MARK, {}) if mask_is == "upright" else turned(MARK, orientation, mask_is == "tagged")
    save(mask, tmp_path / "masks/00.png", **options)
    data = RAW | {"masks": "masks"}
    if orientation < 5 and mask_is != "tagged":
        with pytest.raises(SpecError, match=r"data\.masks: .*00\.png.*Set drawn_on"):
            loaded(tmp_path, **data)
        data["drawn_on"] = mask_is
    parts = loaded(tmp_path, **data)
    np.testing.assert_allclose(255 * by_name(parts)["cat/00"], images["cat/00"].transpose(2, 0, 1), atol=1e-3)
    assert np.array_equal(by_name(parts, "masks")["cat/00"][0], MARK)


MASKS = {
    "cat/00.png": MARK.astype(np.uint8),
    "00_mask.PNG": 255 * MARK.astype(np.uint8),
    "0.bmp": MARK[..., None] * np.uint8([0, 0, 1]),
    "00.tif": MARK.astype(np.uint16) * 300,
    "00.jpg": 255 * MARK.astype(np.uint8),
    "00.png": MARK[..., None] * np.uint8([0, 0, 0, 255]),
    "large/00.png": MARK.repeat(3, 0).repeat(3, 1),
}


@pytest.mark.parametrize("name", MASKS)
def test_masks_as_people_save_them(name, tmp_path):
    photos(tmp_path)
    save(MASKS[name], tmp_path / "masks" / name)
    train, test = loaded(tmp_path, **RAW, masks="masks", marks="relevant")
    assert (train.names[train.marked].tolist(), len(test.marked)) == (["cat/00.png"], 0)
    assert np.array_equal(train.reward_masks[train.marked[0]][0], MARK)
    assert np.array_equal(train.masks[train.marked[0]][0], ~MARK)


@pytest.mark.parametrize(
    "text",
    [
        "file,x_min,y_min,x_max,y_max\ncat/00.png,3,2,8,6\n00,7,2,12,6\n01,,,,\n",
        "X;Y;Width;Height;Image\n3;2;9;4;C:\\data\\photos\\cat\\00.PNG\n",
        "id,image,x1,y1,x2,y2\n1,0,0.1,0.1,0.4,0.3\n2,0,0.1,0.1,0.2,0.2\n",
    ],
)
def test_boxes(text, tmp_path):
    photos(tmp_path)
    (tmp_path / "boxes.csv").write_text(text)
    masks = by_name(loaded(tmp_path, **RAW, boxes="boxes.csv"), "masks")
    assert np.array_equal(masks.pop("cat/00")[0], MARK)
    assert not np.any([*masks.values()])


def test_a_thin_mark_survives_shrinking(tmp_path):
    photos(tmp_path, size=(200, 200))
    save(np.eye(200, dtype=bool), tmp_path / "masks/00.png")
    assert np.array_equal(by_name(loaded(tmp_path, **RAW, masks="masks", size=10), "masks")["cat/00"][0], np.eye(10))


@pytest.mark.parametrize("header", [True, False])
def test_labels_and_groups_come_from_a_table(header, tmp_path):
    names = [*photos(tmp_path, count=12)]
    table = pd.DataFrame({"Patient": [f"p{n // 3}" for n in range(24)], "File": names, "Finding": [*"ab"] * 12})
    table[::-1].to_csv(tmp_path / "labels.csv", index=False, header=header)
    train, test = loaded(tmp_path, images="photos", labels="labels.csv", groups="patient" if header else 0)
    assert by_name([train, test], "y") == dict(zip(names, table.Finding, strict=True))
    assert (len(test), {*train.groups} & {*test.groups}) == (6, set())


def test_a_test_folder_shares_labels_and_masks_and_the_training_rows_size(tmp_path):
    photos(tmp_path)
    for name in ("cat/a", "dog/b"):
        save(np.full((40, 60), ord(name[-1]), np.uint8), tmp_path / f"later/{name}.png")
    for name in ("a", "00"):
        save(MARK, tmp_path / f"masks/{name}.png")
    train, test = loaded(tmp_path, images="photos", test="later", masks="masks")
    assert (len(train), len(train.marked), test.X.shape, test.y.tolist()) == (12, 1, (2, 3, 20, 30), ["cat", "dog"])
    assert np.array_equal(test.masks[0][0], MARK)
    assert loaded(tmp_path, images="photos", test={"images": "later"})[1].masks is None


def test_copies_of_a_photo_stay_on_one_side(tmp_path):
    for name, image in photos(tmp_path).items():
        save(image, tmp_path / "photos" / f"{name} copy.png")
    train, test = loaded(tmp_path, images="photos")
    assert (len(test), {*train.X.keys} & {*test.X.keys}) == (6, set())


def test_many_photos_are_read_when_they_are_needed(tmp_path, monkeypatch):
    photos(tmp_path)
    kept = loaded(tmp_path, images="photos")[0].X
    monkeypatch.setattr(photos_module, "MOST_KEPT_BYTES", 100)
    lazy = loaded(tmp_path, images="photos")[0].X
    assert set(lazy.kept) == {None}
    assert np.array_equal(lazy, kept)


def huge_png(side):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0)) + chunk(b"IDAT")


@pytest.mark.parametrize(
    ("name", "contents", "data", "message"),
    [
        ("photos/cat/bad.jpg", b"no image", {}, r"data\.images: .*bad\.jpg is damaged"),
        ("photos/cat/cut.png", slice(900), {}, r"cut\.png is damaged"),
        ("photos/cat/huge.png", huge_png(9500), {}, r"huge\.png has more than 80,000,000 pixels"),
        ("photos/cat/huge.png", huge_png(90_000), {}, r"huge\.png has more than 80,000,000 pixels"),
        ("photos/cat/phone.HEIC", b"", {}, "Convert it"),
        ("photos/loose.png", slice(None), {}, r"loose\.png has no label"),
        ("masks/99.png", slice(None), {"masks": "masks"}, r"data\.masks: The mask .*99\.png has no image"),
        ("masks/dog/00.png", slice(None), {"masks": "masks"}, "has no image"),
        ("masks/00.png", np.ones((30, 20), bool), {"masks": "masks"}, "is 20×30, but its image is 30×20"),
        ("labels.csv", b"file,label\n00,a\n01,b\n", {"labels": "labels.csv"}, r"10 images have no row.*02\.png"),
        ("labels.csv", b"file,label\n00,a\n0,b\n", {"labels": "labels.csv"}, "line 3: 0 has a second label"),
        (
            "b.csv",
            b"file,x,y,w,h\n00,40,1,2,2\n",
            {"boxes": "b.csv"},
            r"data\.boxes: .*line 2: This box covers nothing",
        ),
        ("l.csv", b"a,b,label\n0,1,x\n1,0,y\n", {"labels": "l.csv"}, r"data\.file: It is unclear"),
        ("b.csv", b"file,a\n00,40\n", {"boxes": "b.csv"}, "needs the columns x_min"),
        ("x", b"", {"images": "fotos"}, r"data\.images: There are no images at"),
        ("x", b"", {"size": 5000}, r"data\.size.*2048"),
        ("x", b"", {"sise": 5}, r"data\.sise: .*'size'"),
        ("x", b"", {"mean": [1, 2]}, r"data\.mean: .*3 channels"),
        ("x", b"", {"test": 20}, r"data\.test: Give a share"),
        ("x", b"", {"marks": "good"}, r"data\.marks: .*'relevant'"),
    ],
)
def test_bad_files_are_named(name, contents, data, message, tmp_path):
    photos(tmp_path)
    (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(contents, np.ndarray):
        save(contents, path)
    else:
        path.write_bytes(
            (tmp_path / "photos/cat/00.png").read_bytes()[contents] if isinstance(contents, slice) else contents
        )
    with pytest.raises(SpecError, match=message):
        loaded(tmp_path, **{"images": "photos"} | data)


def test_the_blood_cells_run_as_they_lie(tmp_path, large_data):
    folder = Path(os.environ["XILSKORCH_DATA"], "white-blood-cells").absolute()
    data = {"images": "Dataset 1/*.bmp", "masks": "Dataset 1/*.png", "labels": "Class Labels of Dataset 1.csv"}
    data = {key: str(folder / path) for key, path in data.items()} | {"marks": "relevant", "size": 32}
    train, test = loaded(tmp_path, **data)
    labels = {int(name): label for name, label in by_name([train, test], "y").items()}
    assert labels == dict(pd.read_csv(data["labels"]).to_numpy())
    assert (len(test), 5 in train.y, len(train.marked)) == (75, True, 225)
    spec = write_spec(tmp_path, data, model="conv_net", train={"max_epochs": 6, "augment": ["crop", "flip"]})
    result = CliRunner().invoke(app, ["run", str(spec), "--out", str(tmp_path)])
    assert result.exit_code == 0, result.output
    assert pd.read_csv(tmp_path / "results.csv").test_accuracy.min() > 0.65


def test_names_from_a_mac_match_those_typed_elsewhere(tmp_path):
    names = [*photos(tmp_path)]
    (tmp_path / "photos/cat/00.png").rename(tmp_path / "photos/cat/cafe\u0301.png")
    labels = ["\u00e9", "b", "e\u0301", "b"] * 3
    pd.DataFrame({"file": ["caf\u00e9", *names[1:]], "label": labels}).to_csv(tmp_path / "labels.csv")
    assert {*loaded(tmp_path, images="photos", labels="labels.csv")[0].y} == {"\u00e9", "b"}
