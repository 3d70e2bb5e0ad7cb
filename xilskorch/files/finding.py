"""Which files a folder or a glob holds, and which of them a name stands for."""

import glob
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".avif", ".pgm", ".ppm"}
_UNREADABLE = {".heic", ".heif", ".dcm", ".cr2", ".nef", ".dng", ".jxl", ".jp2"}


def find_files(pattern: str | os.PathLike[str]) -> dict[Path, str]:
    """The files of a folder or a glob in any case, or one file, each with its name below the folder. None is hidden."""
    path = Path(pattern).absolute()
    if path.is_file():
        return {path: path.name}
    base = next(folder for folder in (path, *path.parents) if folder.is_dir())
    rest = "" if path == base else re.sub(r"\[.*?\]|[^\W\d_]", _any_case, path.relative_to(base).as_posix())
    matches = {*glob.glob(rest, root_dir=base, recursive=True)} if rest else set()
    matches |= {*glob.glob(os.path.join(rest, "**"), root_dir=base, recursive=True)}
    names = [name for name in map(Path, matches) if "__MACOSX" not in name.parts and not (base / name).is_dir()]
    return {base / name: name.as_posix() for name in sorted(names, key=lambda name: (_parts(name.as_posix()), name))}


def find_images(pattern: str | os.PathLike[str]) -> dict[Path, str]:
    """The images among those files. A file that is named by itself counts whatever its suffix."""
    files = find_files(pattern)
    if Path(pattern).is_file():
        return files
    unreadable = [path for path in files if path.suffix.lower() in _UNREADABLE]
    if unreadable:
        raise ValueError(f"{unreadable[0]} is in a format that cannot be read. Convert it to JPEG or PNG.")
    images = {path: name for path, name in files.items() if path.suffix.lower() in SUFFIXES}
    if not images:
        raise ValueError(f"There are no images at {pattern}. Give a folder, or a glob such as photos/*.jpg.")
    return images


def _any_case(match: re.Match[str]) -> str:
    return match[0] if match[0][0] == "[" else f"[{match[0]}{match[0].swapcase()}]"


class Directory:
    """Finds an image by the end of its path, in any case, with any suffix or none, and 7 as 007."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = paths
        self.by_end: dict[tuple[str, ...], list[int]] = defaultdict(list)
        self.folders: set[str] = set()
        for row, path in enumerate(paths):
            parts = _parts(path.as_posix())
            self.folders.update(parts[-2:-1])
            for start in range(len(parts)):
                self.by_end[parts[start:]].append(row)

    def candidates(self, name: str) -> list[int]:
        parts = _parts(name)
        for start, part in enumerate(parts):
            rows = self.by_end.get(parts[start:])
            if rows:
                return rows
            if part in self.folders:  # dog/1.png is not cat/1.png
                break
        return []

    def find(self, name: str) -> int | None:
        rows = self.candidates(name)
        if not rows:
            return None
        exact = [row for row in rows if self.paths[row].as_posix().endswith(f"/{name}")]
        if len(rows) > 1 and len(exact) != 1:
            raise ValueError(
                f"{name!r} may stand for {self.paths[rows[0]]} or for {self.paths[rows[1]]}. "
                "Give it with its folder, or narrow the images down with a glob."
            )
        return (exact or rows)[0]


def _parts(name: str) -> tuple[str, ...]:
    *folders, last = [
        part for part in re.split(r"[/\\]", unicodedata.normalize("NFC", name).casefold()) if part not in ("", ".")
    ] or [""]
    stem, suffix = os.path.splitext(last)
    stem = stem if suffix in SUFFIXES else last
    return (*folders, stem.zfill(20) if stem.isdecimal() else stem)
