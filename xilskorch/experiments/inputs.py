"""The files that a job depends on, and the key that stands for the job."""

import ast
import hashlib
import json
from collections.abc import Iterator
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from .._utils.names import canonical
from ..datasets.downloads import MD5, home_of
from ..files.finding import SUFFIXES, find_files
from ..files.marks.exports import export_files
from .spec import PATHS, Job, Section, Spec

_BUNDLED_FILES = {"decoy_mnist": "mnist/", "decoy_fashion_mnist": "fashion-mnist/", "decoy_sst2": "sst2/"}


class Inputs:
    """Files count by their contents, so a project may be moved, or copied to a worker."""

    def __init__(self, spec: Spec, folder: Path) -> None:
        self.spec, self.folder = spec, folder
        self.files: set[Path] = set()  # all that the keys so far rest on
        self._digest, self._of_run = cache(self._digest_of), cache(self._settings)

    def key(self, job: Job) -> str:
        return sha256(f"{self._of_run(job.run)} {job.seed}".encode())[:24]

    def bundled_files(self, run: str) -> list[Path]:
        """Those of a bundled data set. They are no part of a key, since their checksums are fixed."""
        data = self.spec.settings(run).data
        start = _BUNDLED_FILES.get(canonical(str(data.get("name"))))
        return [home_of(data.get("data_home")) / name for name in MD5 if start and name.startswith(start)]

    def _settings(self, run: str) -> str:
        settings = self.spec.settings(run).model_dump(include={"xil", "data", "model", "train", "search"})
        settings["data"].pop("data_home", None)
        settings |= {section: self._by_contents(settings[section], keys) for section, keys in PATHS.items()}
        settings |= {"evaluate": self.spec.evaluate.model_dump(), "threads": self.spec.threads}
        settings["sources"] = {name: self._digest("class", name) for name in sorted({*_class_names(settings)})}
        settings["feedback"] = self._digest("feedback", self.spec.feedback or "")
        return sha256(json.dumps([settings, library()], sort_keys=True, default=str).encode())

    def _by_contents(self, section: Section, keys: tuple[str, ...]) -> Section:
        def replaced(key: str, value: Any) -> Any:
            if isinstance(value, dict):
                return self._by_contents(value, keys)
            are_images = key == "images" or (key == "test" and "images" in section)
            kind = "images" if are_images else "marks" if key in ("masks", "boxes") else "path"
            return (self._digest(kind, value) or value) if isinstance(value, str) else value

        return {str(key): replaced(key, value) if key in keys else _plain(value) for key, value in section.items()}

    def _digest_of(self, kind: str, name: str) -> str | None:
        """None if there are no such files, as for a hub's model. The check of the spec reports any that are missing."""
        files = self._files_of(kind, name)
        if not files:
            return None
        self.files.update(files)
        return sha256(json.dumps(sorted((label, _hash_file(path)) for path, label in files.items())).encode())

    def _files_of(self, kind: str, name: str) -> dict[Path, str]:
        path = Path(name)
        if kind == "class":
            return {file: file.name for file in _sources(name, self.folder)}
        if not path.is_absolute():
            return {}
        if kind == "images":
            return {
                file: label
                for file, label in find_files(name).items()
                if file == path or file.suffix.lower() in SUFFIXES
            }
        if kind == "marks":
            return export_files(name) | self._files_of("images", name)
        if path.is_dir():
            return {file: file.relative_to(path).as_posix() for file in path.glob("[!.]*") if file.is_file()}
        return {path: ""} if path.is_file() else {}


@cache
def library() -> str:
    """The version, and a hash of the code, which tells commits of one version apart."""
    package = Path(__file__).parent.parent
    parts = [path for path in sorted(package.rglob("*.py")) if path.parent.name not in ("report", "annotate")]
    code = b"".join(path.read_bytes().replace(b"\r\n", b"\n") for path in parts)
    return f"{version('xilskorch')}+{sha256(code)[:10]}"


def _plain(value: Any) -> Any:
    """JSON cannot sort keys of mixed types, such as those of class weights."""
    return sorted((repr(key), _plain(entry)) for key, entry in value.items()) if isinstance(value, dict) else value


def _class_names(value: Any, key: Any = None) -> Iterator[str]:
    if isinstance(value, dict):
        for name, entry in value.items():
            yield from _class_names(entry, name)
    elif isinstance(value, list | tuple):
        for entry in value:
            yield from _class_names(entry, key)
    elif key in ("class", "optimizer", "criterion") and "." in str(value):
        yield str(value)


def _sources(dotted: str, folder: Path) -> set[Path]:
    """The file of a class, with all that it imports from the same project."""
    module, root = dotted.split(".")[:-1], folder
    if not _files_on_the_way(folder, module):
        origin = getattr(find_spec(module[0]) if module[0] else None, "origin", None) or ""
        if not Path(origin).is_file() or module[0] == "xilskorch":
            return set()
        is_package = Path(origin).name == "__init__.py"
        root = Path(origin).parent.parent if is_package else Path(origin).parent
        if root.name in ("site-packages", "dist-packages"):
            return {*_files_on_the_way(root, module)}
    found, waiting = set(), _files_on_the_way(root, module)
    while waiting:
        file = waiting.pop()
        if file not in found:
            found.add(file)
            waiting += [path for base, parts in _imports(file, root) for path in _files_on_the_way(base, parts)]
    return found


def _files_on_the_way(root: Path, parts: list[str]) -> list[Path]:
    """What Python runs to import a module."""
    stems = [root.joinpath(*parts[: depth + 1]) for depth in range(len(parts)) if parts[0] != "xilskorch"]
    return [
        path for stem in stems for path in (stem.parent / f"{stem.name}.py", stem / "__init__.py") if path.is_file()
    ]


def _imports(file: Path, root: Path) -> Iterator[tuple[Path, list[str]]]:
    try:
        tree = ast.parse(file.read_bytes())
    except SyntaxError:  # importing it will say so
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((root, alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base, module = file.parents[node.level - 1] if node.level else root, (node.module or "").split(".")
            yield from ((base, [*filter(None, module), alias.name]) for alias in node.names)


def sha256(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
