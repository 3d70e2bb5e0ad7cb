"""Small sets of files, as a user would have them."""

import numpy as np
import pandas as pd
import yaml
import zoo
from PIL import Image

from xilskorch import load_data


def write_spec(folder, data, **rest):
    path = folder / "spec.yaml"
    path.write_text(yaml.safe_dump({"data": data, "model": {"name": "mlp", "hidden": 16}} | rest))
    return path


def loaded(folder, seed=0, **data):
    return load_data(write_spec(folder, data), seed)


def by_name(parts, field="X"):
    """The rows of both splits, by their names without a suffix."""
    rows = [
        (part, np.zeros((len(part), 1)) if getattr(part, field) is None else getattr(part, field)) for part in parts
    ]
    return {
        name.rsplit(".", 1)[0].lower() if ":" not in name else name: row
        for part, values in rows
        for name, row in zip(part.names, np.asarray(values), strict=True)
    }


def save(image, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(path, **options)


def photos(folder, count=6, size=(20, 30), grey=False):
    """Random images in photos/cat and photos/dog, by name."""
    rng, images = np.random.default_rng(0), {}
    for number in range(2 * count):
        name = f"{('cat', 'dog')[number % 2]}/{number:02}"
        images[name] = rng.integers(256, size=(*size, *[3] * (not grey)), dtype=np.uint8)
        save(images[name], folder / "photos" / f"{name}.png")
    return images


def patients(size=240):
    """The hospital gives the diagnosis away, and the marker is the true reason."""
    rng, y = np.random.default_rng(0), np.arange(size) % 2
    return pd.DataFrame(
        {
            "patient": [f"p{number // 4}" for number in range(size)],
            "marker": (rng.normal(size=size) + 2.5 * y).round(2),
            "weight": np.where(rng.random(size) < 0.1, np.nan, rng.normal(2500, 500, size).round(1)),
            "hospital": np.array(["North", "South"])[y],
            "smoker": rng.choice(["yes", "no", ""], size),
            "diagnosis": np.array(["healthy", "ill"])[y],
        }
    )


def reviews(folder, size=200):
    """Writes reviews.tsv, where "york" stands in each positive one, and a tiny BERT."""
    rng, y = np.random.default_rng(0), np.arange(size) % 2
    fillers = [rng.choice(["a", "film", "by", "new", "cafe", ",", "."], 5).tolist() for _ in y]
    texts = [" ".join([*["york"] * label, *own, ("bad", "good")[label]]) for own, label in zip(fillers, y, strict=True)]
    pd.DataFrame({"Text": texts, "Sentiment": np.array(["neg", "pos"])[y]}).to_csv(
        folder / "reviews.tsv", sep="\t", index=False
    )
    zoo.bert(num_labels=2, hidden_size=16, initializer_range=0.1).float().save_pretrained(folder / "tiny")
    zoo.tokenizer().save_pretrained(folder / "tiny")
    return texts
