"""The keys of a spec, and each run's settings once its overrides are applied."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, PositiveInt, ValidationError, field_validator

from ..strict import Strict, describe
from .files import BUNDLED, SpecError, read_spec

Section = dict[str, Any]
_DATA_PATHS = "data_home", "images", "labels", "masks", "boxes", "table", "texts", "test"


class Search(Strict):
    grid: dict[str, list[Any]]
    cv: int = Field(3, ge=2)
    refit: str = "counterfactual_accuracy"


class Run(Strict):
    xil: Any = None
    data: Section = {}
    model: Section = {}
    train: Section = {}
    search: Search | None = None


class Evaluate(Strict):
    wr: list[str | Section] = ["input_gradient"]
    rows: PositiveInt = 500
    metrics: list[str] = []

    @field_validator("wr", "metrics", mode="before")
    @classmethod
    def _one_or_many(cls, given: Any) -> Any:
        return [given] if isinstance(given, str | dict) else given


class Spec(Strict):
    data: Section
    model: Section
    train: Section = {}
    runs: dict[str, Run] = Field({"vanilla": Run(xil=[]), "auto": Run()}, min_length=1)
    evaluate: Evaluate = Evaluate()
    seeds: list[int] = Field([0], min_length=1)
    feedback: str | Literal[False] | None = None

    @field_validator("data", "model", mode="before")
    @classmethod
    def _name_alone(cls, given: Any) -> Any:
        return {"name": given} if isinstance(given, str) else given

    @field_validator("seeds")
    @classmethod
    def _distinct(cls, seeds: list[int]) -> list[int]:
        if len(set(seeds)) < len(seeds) or not 0 <= min(seeds) <= max(seeds) < 2**32:
            raise ValueError("Seeds must be different from each other, and from 0 to 2**32 - 1.")
        return seeds

    @classmethod
    def check(cls, contents: dict[str, Any]) -> Self:
        try:
            return cls.model_validate(contents)
        except ValidationError as error:
            raise SpecError("\n".join(map(describe, error.errors()))) from None

    @classmethod
    def read(cls, path: Path, overrides: Sequence[str] = ()) -> Self:
        """The spec in a file, with its paths made absolute."""
        spec, folder = cls.check(read_spec(path, overrides)), path.resolve().parent
        for part in (spec, *spec.runs.values()):
            part.data = _absolute(part.data, folder, _DATA_PATHS)  # type: ignore[attr-defined]
            part.model = _absolute(part.model, folder, if_there=("weights", "pretrained"))  # type: ignore[attr-defined]
            part.train = _absolute(part.train, folder, if_there=("tokenizer",))  # type: ignore[attr-defined]
        if spec.feedback is not False:  # a bundled spec's feedback lies in the working directory
            home = Path.cwd() if folder == BUNDLED.resolve() else folder
            spec.feedback = str(home / Path(spec.feedback or f"{path.stem}.feedback.jsonl").expanduser())
        return spec

    def settings(self, name: str) -> Run:
        """A run with the spec's sections merged into its own."""
        run = self.runs[name]
        train = self.train | run.train
        xil = train.pop("xil", "auto")
        return Run(
            xil=xil if run.xil is None else run.xil,
            data=_merged(self.data, run.data),
            model=_merged(self.model, run.model),
            train=train,
            search=run.search,
        )

    def refuse_weights_in(self, folder: Path) -> None:
        """New models push the old ones out of their folder."""
        for name in self.runs:
            weights = self.settings(name).model.get("weights")
            if isinstance(weights, str) and Path(weights).resolve().parent == folder.resolve():
                raise SpecError(
                    f"{self.path_of(name, 'model', 'weights')}: This file lies where the new models would go. "
                    "Choose another --out, or copy it elsewhere."
                )

    def path_of(self, name: str, section: str, key: str | None = None) -> str:
        """Where a run's setting was written: in the run, or in the spec's own section."""
        own = getattr(self.runs[name], section)
        prefix = f"runs.{name}." if (key in own if key else own) else ""
        return f"{prefix}{section}{f'.{key}' if key else ''}"


def _merged(base: Section, own: Section) -> Section:
    """A run that names another data set or model does not inherit the options of the first."""
    replaces = any(key in own and own[key] != base.get(key) for key in ("name", "class", "pretrained"))
    is_other_kind = any(key in own and key not in base for key in ("images", "table", "texts"))
    return own if replaces or is_other_kind else base | own


def _absolute(section: Section, folder: Path, keys: Sequence[str] = (), if_there: Sequence[str] = ()) -> Section:
    """The keys `if_there` may also hold a name that is no path."""

    def moved(key: str, value: Any) -> Any:
        if key in keys and isinstance(value, dict):
            return _absolute(value, folder, keys)
        if key in (*keys, *if_there) and isinstance(value, str):
            path = folder / Path(value).expanduser()
            return str(path) if key in keys or path.exists() else value
        return value

    return {key: moved(key, value) for key, value in section.items()}
