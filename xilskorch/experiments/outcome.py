"""What one job leaves: a few files, which travel as bytes and hold no pickle."""

import io
import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..data.split import Split
from ..evaluation.proof import Evidence
from ..plot import Page, Panel
from ..storage import is_saved_model

RECORD, MODEL, _PANEL, _PAGE = "record.json", "model.safetensors", "picture.npz", "picture.html"
_EVIDENCE = "evidence.npz"
Files = dict[str, bytes]


@dataclass
class Failure:
    message: str
    details: str = ""  # a traceback


def as_files(
    record: dict[str, Any], model: bytes | None, picture: Panel | Page | None, evidence: Evidence | None
) -> Files:
    files = {RECORD: json.dumps({"version": 1, **record}, indent=1, default=str).encode()}
    files |= {MODEL: model} if model else {}
    if evidence is not None:
        arrays: dict[str, Any] = evidence._asdict()
        buffer = io.BytesIO()
        np.savez(buffer, **arrays)
        files[_EVIDENCE] = buffer.getvalue()
    if isinstance(picture, Page):
        files[_PAGE] = picture.html.encode()
    elif picture:
        rows, predictions, maps, is_exact = picture
        labels = {"y": rows.y, "predictions": predictions, "columns": getattr(rows.X, "columns", []), "names": [*maps]}
        arrays = {name: np.array([*map(str, values)], str) for name, values in labels.items()}
        buffer = io.BytesIO()
        np.savez(buffer, *maps.values(), X=np.asarray(rows.X), masks=rows.masks, is_exact=is_exact, **arrays)
        files[_PANEL] = buffer.getvalue()
    return files


def is_whole(folder: Path) -> bool:
    """Whether a job has finished, and none of its files was damaged since."""
    try:
        for path in folder.glob("*.npz"):
            with zipfile.ZipFile(path) as archive:
                if archive.testzip() is not None:
                    return False
        return "scores" in read_record(folder) and (not (folder / MODEL).exists() or is_saved_model(folder / MODEL))
    except OSError, ValueError, zipfile.BadZipFile:
        return False


def read_record(folder: Path) -> dict[str, Any]:
    return json.loads((folder / RECORD).read_bytes())


def headline(scores: Mapping[str, Any]) -> str:
    """A job's score on the test rows."""
    return f"R² {scores['test_r2']:.1%}" if "train_r2" in scores else f"{scores['test_accuracy']:.1%}"


def read_evidence(folder: Path) -> Evidence | None:
    """None if the data has no marks."""
    if not (folder / _EVIDENCE).exists():
        return None
    with np.load(folder / _EVIDENCE) as arrays:
        return Evidence(**arrays)._replace(task=str(arrays.get("task", "classification")))


def read_picture(folder: Path) -> Panel | Page | None:
    if (folder / _PAGE).exists():
        return Page((folder / _PAGE).read_text("utf-8"))
    if not (folder / _PANEL).exists():
        return None
    with np.load(folder / _PANEL) as arrays:
        X = pd.DataFrame(arrays["X"], columns=arrays["columns"]) if len(arrays["columns"]) else arrays["X"]
        maps = {str(name): arrays[f"arr_{number}"] for number, name in enumerate(arrays["names"])}
        return Panel(
            Split(X, arrays["y"], arrays["masks"]), arrays["predictions"], maps, bool(arrays.get("is_exact", True))
        )
