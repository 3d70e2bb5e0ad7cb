"""Each tool's file is written here from its specification, and must give the marks that were drawn."""

import base64
import io
import json

import numpy as np
import pandas as pd
import pytest
from folders import by_name, loaded, photos, save
from PIL import Image
from pycocotools import mask as coco_masks

from xilskorch.experiments.spec_file import SpecError

HEIGHT, WIDTH = 20, 30
Y, X = np.indices((HEIGHT, WIDTH)) + 0.5  # the centres of the pixels
BOX = (X > 3) & (X < 12) & (Y > 2) & (Y < 6)
BOX_CORNERS = [[3, 2], [12, 2], [12, 6], [3, 6]]
ELL = BOX | ((X > 3) & (X < 6) & (Y > 2) & (Y < 14))
ELL_CORNERS = [[3, 2], [12, 2], [12, 6], [6, 6], [6, 14], [3, 14]]


def marks(folder, files, key="masks", **data):
    """The mask of cat/00, the only marked photo."""
    photos(folder)
    for name, contents in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(contents if isinstance(contents, str) else json.dumps(contents))
    masks = by_name(loaded(folder, **{"images": "photos", key: next(iter(files)).split("/")[0]} | data), "masks")
    own = masks.pop("cat/00")[0]
    assert not np.any([*masks.values()])
    return own


def assert_is_ellipse(mask, x_radius, y_radius):
    def within(margin):
        return ((X - 15) / (x_radius + margin)) ** 2 + ((Y - 10) / (y_radius + margin)) ** 2 < 1

    assert mask[within(-0.25)].all()
    assert not mask[~within(1)].any()


def run_lengths(flags):
    """The first run is one of unmarked pixels."""
    return np.diff(np.flatnonzero(np.diff([False, *flags, not flags[-1]])), prepend=0).tolist()


def coco(**annotation):
    return {
        "images": [{"id": 7, "file_name": "cat/00.png", "height": HEIGHT, "width": WIDTH}],
        "categories": [{"id": 1, "name": "stamp"}, {"id": 5, "name": "ruler"}],
        "annotations": [
            {"id": 1, "image_id": 7, "category_id": 1, "bbox": [3, 2, 9, 4], **annotation},
            {"id": 2, "image_id": 7, "category_id": 5, "bbox": [20, 10, 5, 5], "segmentation": []},
        ],
    }


def compressed(mask):
    runs = coco_masks.encode(np.asfortranarray(mask, np.uint8))
    return runs | {"counts": runs["counts"].decode()}


@pytest.mark.parametrize(
    ("segmentation", "key", "expected"),
    [
        ([], "masks", BOX),
        ([np.ravel(ELL_CORNERS).tolist()], "masks", ELL),
        ([np.ravel(BOX_CORNERS).tolist(), [3, 6, 6, 6, 6, 14, 3, 14]], "masks", ELL),
        ({"size": [HEIGHT, WIDTH], "counts": run_lengths(ELL.ravel("F"))}, "masks", ELL),
        (compressed(ELL), "masks", ELL),
        (compressed(ELL), "boxes", BOX),
    ],
)
def test_coco(segmentation, key, expected, tmp_path):
    assert np.array_equal(
        marks(tmp_path, {"coco.json": coco(segmentation=segmentation)}, key, categories="Stamp"), expected
    )


def test_categories_go_by_name_or_number_and_by_default_all_count(tmp_path):
    assert marks(tmp_path, {"coco.json": coco()}).sum() == BOX.sum() + 25
    assert marks(tmp_path, {"coco.json": coco()}, categories=[5]).sum() == 25
    with pytest.raises(SpecError, match=r"data\.categories: .*Did you mean 'stamp'"):
        marks(tmp_path, {"coco.json": coco()}, categories="stmp")


def test_marks_that_were_drawn_on_a_larger_copy_are_scaled(tmp_path):
    larger = coco(bbox=[9, 6, 27, 12])
    larger["images"][0] |= {"height": 3 * HEIGHT, "width": 3 * WIDTH}
    assert np.array_equal(marks(tmp_path, {"coco.json": larger}, categories="stamp"), BOX)


@pytest.mark.parametrize("key", ["masks", "boxes"])
def test_pascal_voc_counts_pixels_from_one_and_includes_the_last(key, tmp_path):
    text = f"""<annotation><filename>earlier.jpg</filename><size><width>{WIDTH}</width><height>{HEIGHT}</height></size>
        <object><name>stamp</name><part><name>ink</name><bndbox><xmin>20</xmin></bndbox></part>
        <bndbox><xmin>4</xmin><ymin>3</ymin><xmax>12</xmax><ymax>6</ymax></bndbox></object></annotation>"""
    assert np.array_equal(
        marks(tmp_path, {"Annotations/00.xml": text, "Annotations/01.xml": "<annotation/>"}, key), BOX
    )


@pytest.mark.parametrize(
    "names", [{"labels/classes.txt": "ruler\nstamp\n"}, {"data.yaml": "names: {0: ruler, 1: stamp}"}]
)
@pytest.mark.parametrize(
    ("numbers", "expected"),
    [
        ([0.25, 0.2, 0.3, 0.2], BOX),
        ([0.25, 0.2, 0.3, 0.2, 0.9], BOX),
        (np.ravel(np.divide(ELL_CORNERS, [WIDTH, HEIGHT])), ELL),
    ],
)
def test_yolo(numbers, expected, names, tmp_path):
    lines = f"0 0.8 0.8 0.1 0.1\r\n1 {' '.join(f'{number:.6f}' for number in numbers)}\r\n"
    files = {"labels/train/00.txt": lines, "labels/train/01.txt": "", "labels/README.txt": "Drawn in May"} | names
    assert np.array_equal(marks(tmp_path, files, "boxes", categories="stamp"), expected)


def labelme(**shape):
    sizes = {"imageHeight": HEIGHT, "imageWidth": WIDTH}
    return {
        "photos/cat/00.json": {
            "shapes": [{"label": "stamp", **shape}],
            "imagePath": "00.png",
            "imageData": None,
            **sizes,
        }
    }


def as_png(mask):
    buffer = io.BytesIO()
    Image.fromarray(mask.astype(np.uint8)).save(buffer, "png")
    return base64.b64encode(buffer.getvalue()).decode()


def test_labelme_beside_the_photos(tmp_path):
    assert np.array_equal(marks(tmp_path, labelme(shape_type="polygon", points=ELL_CORNERS)), ELL)
    assert np.array_equal(marks(tmp_path, labelme(shape_type="rectangle", points=[[12, 6], [3, 2]])), BOX)
    patch = labelme(shape_type="mask", points=[[3, 2], [11, 13]], mask=as_png(ELL[2:14, 3:12]))
    assert np.array_equal(marks(tmp_path, patch), ELL)
    assert_is_ellipse(marks(tmp_path, labelme(shape_type="circle", points=[[15, 10], [18, 14]])), 5, 5)
    line = marks(tmp_path, labelme(shape_type="linestrip", points=[[3, 4.5], [12, 4.5]]))
    assert np.argwhere(line).tolist() == [[4, column] for column in range(3, 12)]
    assert np.argwhere(marks(tmp_path, labelme(shape_type="point", points=[[7.5, 4.5]]))).tolist() == [[4, 7]]


def cvat(shape):
    image = f'<image id="0" name="cat/00.png" width="{WIDTH}" height="{HEIGHT}"><tag label="cat"/>{shape}</image>'
    return {"annotations.xml": f"<annotations><version>1.1</version><meta/>{image}</annotations>"}


def test_cvat(tmp_path):
    assert np.array_equal(marks(tmp_path, cvat('<box label="a" xtl="3.00" ytl="2.00" xbr="12.00" ybr="6.00"/>')), BOX)
    corners = ";".join(f"{x},{y}" for x, y in ELL_CORNERS)
    assert np.array_equal(marks(tmp_path, cvat(f'<polygon label="a" points="{corners}"/>')), ELL)
    runs = ", ".join(map(str, run_lengths(ELL[2:14, 3:12].ravel())))
    patch = f'<mask label="a" rle="{runs}" left="3" top="2" width="9" height="12"/>'
    assert np.array_equal(marks(tmp_path, cvat(patch)), ELL)
    assert_is_ellipse(marks(tmp_path, cvat('<ellipse label="a" cx="15" cy="10" rx="8" ry="4" rotation="90"/>')), 4, 8)
    turned = marks(tmp_path, cvat('<box label="a" xtl="5" ytl="9" xbr="25" ybr="11" rotation="45"/>'))
    assert (turned[15, 20], turned[4, 20]) == (True, False)  # clockwise


def label_studio(*results, data=None):
    data = data or {"image": "/data/upload/3/0a1b2c3d-00.png"}
    skipped = {"was_cancelled": True, "result": [region(x=50, y=50, width=10, height=10)]}
    return {"export.json": [{"id": 1, "data": data, "annotations": [{"result": [*results]}, skipped]}]}


def region(**value):
    return {"id": "r", "original_width": WIDTH, "original_height": HEIGHT, "image_rotation": 0, "value": value}


def brush(mask):
    """Runs of one value, and one run that lists its values."""
    values = (mask.astype(int) * 255).repeat(4)
    bits = f"{len(values):032b}{7:05b}" + "".join(f"{size - 1:04b}" for size in (3, 4, 8, 16))
    bits += f"000{1:03b}{values[0]:08b}{values[1]:08b}"
    start = 2
    for length in filter(None, run_lengths(values[2:] > 0)):
        bits, start = bits + f"111{length - 1:016b}{values[start]:08b}", start + length
    return [int(bits[place : place + 8].ljust(8, "0"), 2) for place in range(0, len(bits), 8)]


def test_label_studio_on_images(tmp_path):
    box = region(x=10, y=10, width=30, height=20, rotation=0, rectanglelabels=["stamp"])
    assert np.array_equal(marks(tmp_path, label_studio(box), categories="stamp"), BOX)
    polygon = region(points=(100 * np.divide(ELL_CORNERS, [WIDTH, HEIGHT])).tolist())
    local = {"photo": "/data/local-files/?d=my%20photos/cat/00.png", "note": "seen"}
    assert np.array_equal(marks(tmp_path, label_studio(polygon, region(labels=["a"]), data=local), categories="a"), ELL)
    assert np.array_equal(marks(tmp_path, label_studio(region(format="rle", rle=brush(ELL), brushlabels=["a"]))), ELL)
    assert_is_ellipse(marks(tmp_path, label_studio(region(x=50, y=50, radiusX=20, radiusY=20))), 6, 4)
    turned = region(x=40, y=10, width=400 / WIDTH, height=900 / HEIGHT, rotation=90)  # about its top left corner
    assert np.array_equal(marks(tmp_path, label_studio(turned)), BOX)


@pytest.mark.parametrize("start", [9, 10], ids=["characters", "UTF-16"])
def test_label_studio_on_texts(start, tmp_path):
    texts = ["🙂 so\nby Spielberg", *(f"film {number}" for number in range(7))]
    pd.DataFrame({"text": texts, "label": [0, 1] * 4}).to_csv(tmp_path / "t.csv", index=False)
    span = {"value": {"start": start + 1, "end": start + 10, "text": "Spielberg", "labels": ["name"]}}
    other = {"value": {"start": 0, "end": 2, "labels": ["mood"]}}
    tasks = label_studio(span, other, data={"text": " 🙂 so\r\nby Spielberg"})["export.json"]
    (tmp_path / "export.json").write_text(json.dumps(tasks))
    train = loaded(tmp_path, texts="t.csv", masks="export.json", categories="name")[0]
    assert [
        [text[slice(*span)] for span in spans]
        for text, spans in zip(train.X, train.masks.entries, strict=True)
        if spans
    ] == [["Spielberg"]]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.json": '{"images": ['}, r"a\.json cannot be read: Expecting value"),
        ({"a.json": {"version": 2}}, "is no image, and no file of COCO"),
        ({"a.json": coco(image_id=9)}, "the entry 9 is missing"),
        ({"a.json": coco(bbox=[40, 1, 2, 2])}, "annotation 1: This box covers nothing of 00.png"),
        ({"a.json": coco(segmentation={"size": [HEIGHT, WIDTH], "counts": [0, 9000]})}, "annotation 1 cannot be read"),
        ({"a.json": coco(segmentation={"size": [10**5, 10**5], "counts": [1]})}, "more than 80,000,000 pixels"),
        ({"a.json": [{"annotation_id": 1, "image": "00.png"}]}, "JSON-MIN. Export it as JSON"),
        ({"a.xml": "<annotations><track/></annotations>"}, "tracks of a video"),
        ({"a.xml": "<annotation><object>"}, r"a\.xml cannot be read"),
        ({"labels/00.txt": "0 3 2 12 6"}, "in shares from 0 to 1"),
        ({"labels/99.txt": "0 0.5 0.5 0.1 0.1"}, "line 1: There is no image '99'"),
        (cvat(""), "These mark nothing in any of the photos"),
        (cvat('<box label="a" xtl="0" ytl="0" xbr="30" ybr="20"/>'), "These cover the whole of each marked photo"),
    ],
)
def test_a_bad_export_is_explained(files, message, tmp_path):
    with pytest.raises(SpecError, match=rf"data\.masks: .*{message}"):
        marks(tmp_path, files)


@pytest.mark.parametrize(
    "text",
    [
        "image,x_min,y_min,x_max,y_max\n00,0.1,0.1,0.4,0.3\n01,0.9,0.9,1.003,1\n",
        "image,x,y,width,height\n00,0.1,0.1,0.3,0.2\n01,0.666667,0.75,0.333334,0.25\n",
        "image,x_min,y_min,x_max,y_max\n00,10,10,40,30\n01,50,50,75,75\n",
        "image,x_min,y_min,x_max,y_max\n00,10%,10%,40%,30%\n",
    ],
)
def test_boxes_in_shares_and_in_per_cent(text, tmp_path):
    photos(tmp_path)
    (tmp_path / "boxes.csv").write_text(text)
    assert np.array_equal(by_name(loaded(tmp_path, images="photos", boxes="boxes.csv"), "masks")["cat/00"][0], BOX)


def test_small_numbers_on_large_photos_need_their_units(tmp_path):
    photos(tmp_path, count=2, size=(200, 300))
    (tmp_path / "boxes.csv").write_text("image,x_min,y_min,x_max,y_max\n00,10,10,40,30\n")
    data = {"images": "photos", "boxes": "boxes.csv", "size": [HEIGHT, WIDTH]}
    with pytest.raises(SpecError, match="Set box_units"):
        loaded(tmp_path, **data)
    assert np.array_equal(by_name(loaded(tmp_path, **data, box_units="percent"), "masks")["cat/00"][0], BOX)
    assert by_name(loaded(tmp_path, **data, box_units="pixels"), "masks")["cat/00"].sum() == 6


DISC = np.hypot(*(np.indices((60, 90)) - [[[27]], [[41]]])) < 13


@pytest.mark.parametrize("colour", [(255, 255, 255), (200, 0, 0)])
@pytest.mark.parametrize(
    ("kind", "options", "suffix"),
    [
        *(("webp", {"quality": quality}, "webp") for quality in (50, 80, 100)),
        *(("avif", {"quality": quality}, "avif") for quality in (50, 90)),
        ("tiff", {"compression": "jpeg"}, "tif"),
        *(("jpeg", {"quality": quality}, suffix) for quality in (50, 75, 100) for suffix in ("jpg", "png")),
    ],
)
def test_a_lossy_mask_is_the_mask(kind, options, suffix, colour, tmp_path):
    photos(tmp_path, count=2, size=DISC.shape)
    buffer = io.BytesIO()
    Image.fromarray(DISC[..., None] * np.uint8(colour)).save(buffer, kind, **options)
    (tmp_path / "masks").mkdir()
    path = tmp_path / f"masks/00.{suffix}"
    Image.open(buffer).save(path) if suffix == "png" else path.write_bytes(buffer.getvalue())
    found = by_name(loaded(tmp_path, images="photos", masks="masks"), "masks")["cat/00"][0]
    assert (found != DISC).sum() <= 0.02 * DISC.sum()


def test_many_dark_instances_beside_a_bright_one_all_count(tmp_path):
    photos(tmp_path)
    instances = np.pad(np.array([[1, 2, 3, 4], [5, 6, 7, 255]], np.uint8).repeat(5, 0).repeat(5, 1), 5)
    save(instances, tmp_path / "masks/00.png")
    assert np.array_equal(
        by_name(loaded(tmp_path, images="photos", masks="masks"), "masks")["cat/00"][0], instances > 0
    )


@pytest.mark.parametrize(
    ("values", "listed", "categories"),
    [
        (np.where(ELL[..., None], np.uint8([250, 0, 200]), np.uint8([0, 200, 250])), r"'#00c8fa' \(90%\)", "#fa00c8"),
        (np.uint8(2) + ELL - 2 * BOX.astype(np.uint8), r"2 \(90%\), 1 \(6%\), 3 \(4%\)", [1, 3]),
    ],
    ids=["coloured", "trimap"],
)
def test_a_mask_without_a_black_background_needs_its_categories(values, listed, categories, tmp_path):
    photos(tmp_path)
    save(values, tmp_path / "masks/00.png")
    with pytest.raises(SpecError, match=f"no black or transparent background, but the values {listed}"):
        loaded(tmp_path, images="photos", masks="masks")
    found = by_name(loaded(tmp_path, images="photos", masks="masks", categories=categories), "masks")
    assert np.array_equal(found["cat/00"][0], ELL)


@pytest.mark.parametrize(
    "data",
    [
        {},
        {"masks": "photos/*/*_mask.png"},
        {"masks": "photos/*/*_mask*.png"},
        {"masks": "photos"},
        {"marks": "irrelevant"},
    ],
)
def test_masks_beside_the_photos_are_no_photos_and_are_joined(data, tmp_path):
    images = photos(tmp_path)
    save(BOX, tmp_path / "photos/cat/00_mask.png")
    save(ELL & ~BOX, tmp_path / "photos/cat/00_mask_1.png")
    n_others = int("*" not in data.get("masks", ""))
    if n_others:
        save(images["dog/01"][::-1], tmp_path / "photos/dog/01_mask.png")  # a photo of someone who wears one
    parts = loaded(tmp_path, images="photos", **data)
    masks = by_name(parts, "masks")
    assert len(masks) == 12 + n_others
    assert np.array_equal(masks["cat/00"][0], ELL) if data else not np.any([*masks.values()])
