"""The keys of a spec, and each run's settings once its overrides are applied."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError, field_validator, model_validator

from ..names import unknown
from .files import SpecError

Section = dict[str, Any]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        """Name the nearest key for a wrong one. A key with nothing after it keeps its default."""
        if not isinstance(given := {} if given is None else given, dict):
            return given
        for key in given:
            if key not in cls.model_fields:
                raise _UnknownKey(key, unknown("key", key, cls.model_fields))
        return {key: value for key, value in given.items() if value is not None}


class _UnknownKey(ValueError):
    def __init__(self, key: Any, message: str) -> None:
        super().__init__(message)
        self.key = key


class Search(_Strict):
    grid: dict[str, list[Any]]
    cv: int = Field(3, ge=2)
    refit: str = "counterfactual_accuracy"


class Run(_Strict):
    xil: Any = None
    data: Section = {}
    model: Section = {}
    train: Section = {}
    search: Search | None = None


class Evaluate(_Strict):
    wr: list[str | Section] = ["input_gradient"]
    rows: PositiveInt = 500
    metrics: list[str] = []

    @field_validator("wr", "metrics", mode="before")
    @classmethod
    def _one_or_many(cls, given: Any) -> Any:
        return [given] if isinstance(given, str | dict) else given


class Spec(_Strict):
    data: Section
    model: Section
    train: Section = {}
    runs: dict[str, Run] = Field({"vanilla": Run(xil=[]), "auto": Run()}, min_length=1)
    evaluate: Evaluate = Evaluate()
    seeds: list[int] = Field([0], min_length=1)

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
            raise SpecError("\n".join(map(_describe, error.errors()))) from None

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

    def path_of(self, name: str, section: str, key: str | None = None) -> str:
        """Where a run's setting was written: in the run, or in the spec's own section."""
        own = getattr(self.runs[name], section)
        prefix = f"runs.{name}." if (key in own if key else own) else ""
        return f"{prefix}{section}{f'.{key}' if key else ''}"


def _merged(base: Section, own: Section) -> Section:
    """A run that names another data set or model does not inherit the options of the first."""
    replaces = any(key in own and own[key] != base.get(key) for key in ("name", "class", "pretrained"))
    return own if replaces else base | own


def _describe(error: Any) -> str:
    cause = error.get("ctx", {}).get("error")
    path = ".".join(map(str, [*error["loc"], *([cause.key] if isinstance(cause, _UnknownKey) else [])]))
    if error["type"] == "missing":
        return f"{path}: This key is required."
    return f"{path}: {cause or f'''{error['msg']}, but got {error['input']!r}.'''}"
