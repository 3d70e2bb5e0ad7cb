"""The files of the bundled data sets: finding, fetching and checking them."""

import gzip
import hashlib
import os
import urllib.request
import zlib
from pathlib import Path

import numpy as np

URLS = {
    "mnist": "https://ossci-datasets.s3.amazonaws.com/mnist/",
    "fashion-mnist": "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
    "sst2": "https://raw.githubusercontent.com/clairett/pytorch-sentiment-classification/"
    "457ffd83de90a9d6d472d8ffc31bbffe40a8b236/data/SST2/",
}
# Of the uncompressed bytes, because mirrors compress the same contents differently.
MD5 = {
    "mnist/train-images-idx3-ubyte.gz": "6bbc9ace898e44ae57da46a324031adb",
    "mnist/train-labels-idx1-ubyte.gz": "a25bea736e30d166cdddb491f175f624",
    "mnist/t10k-images-idx3-ubyte.gz": "2646ac647ad5339dbf082846283269ea",
    "mnist/t10k-labels-idx1-ubyte.gz": "27ae3e4e09519cfbb04c329615203637",
    "fashion-mnist/train-images-idx3-ubyte.gz": "f4a8712d7a061bf5bd6d2ca38dc4d50a",
    "fashion-mnist/train-labels-idx1-ubyte.gz": "9018921c3c673c538a1fc5bad174d6f9",
    "fashion-mnist/t10k-images-idx3-ubyte.gz": "8181f5470baa50b63fa0f6fddb340f0a",
    "fashion-mnist/t10k-labels-idx1-ubyte.gz": "15d484375f8d13e6eb1aabb0c3f46965",
    "sst2/train.tsv": "c6150a821d5effe356ec872c2b95855c",
    "sst2/test.tsv": "f8f49ee1b37ec68b0e8977fbe33761e2",
}


def read_idx(name: str, part: str, data_home: str | os.PathLike[str] | None) -> tuple[np.ndarray, np.ndarray]:
    """The images and labels of the part "train" or "t10k"."""
    images = contents(name, f"{part}-images-idx3-ubyte.gz", data_home)
    labels = contents(name, f"{part}-labels-idx1-ubyte.gz", data_home)
    return (
        np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28),
        np.frombuffer(labels, np.uint8, offset=8).astype(np.int64),
    )


def home_of(data_home: str | os.PathLike[str] | None) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "xilskorch")
    return Path(data_home or os.environ.get("XILSKORCH_DATA") or cache).expanduser().absolute()


def contents(name: str, file: str, data_home: str | os.PathLike[str] | None) -> bytes:
    path, url = home_of(data_home) / name / file, URLS[name] + file
    checksum = MD5[f"{name}/{file}"]
    if path.exists():
        return _unpack(file, path.read_bytes(), checksum, f"{path} is damaged. Replace it with {url}.")
    if data_home or os.environ.get("XILSKORCH_DATA"):
        raise FileNotFoundError(
            f"{path} does not exist. Put {url} there, or leave data_home and XILSKORCH_DATA unset to download it."
        )
    try:
        with urllib.request.urlopen(url, timeout=30) as response:
            packed = response.read()
    except OSError as error:
        raise OSError(
            f"Could not download {url} ({error}). Put the file at {path}, or point XILSKORCH_DATA "
            f"at a folder that holds {name}/{file}."
        ) from error
    unpacked = _unpack(file, packed, checksum, f"The download of {url} has the wrong checksum. Try again.")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{os.getpid()}.part")
    partial.write_bytes(packed)
    partial.replace(path)
    return unpacked


def _unpack(file: str, packed: bytes, checksum: str, complaint: str) -> bytes:
    try:
        unpacked = gzip.decompress(packed) if file.endswith(".gz") else packed
    except (OSError, EOFError, zlib.error) as error:
        raise OSError(complaint) from error
    if hashlib.md5(unpacked, usedforsecurity=False).hexdigest() != checksum:
        raise OSError(complaint)
    return unpacked
