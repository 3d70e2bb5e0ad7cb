"""The keys of a spec, and each run's settings once its overrides are applied."""

from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, PositiveInt, PrivateAttr, ValidationError, field_validator

from .._utils.names import unknown
from .._utils.strict import Strict, describe
from .expanding import MOST_JOBS, Combinations, count, variants
from .spec_file import BUNDLED, SpecError, read_spec

Section = dict[str, Any]
# The keys that hold paths. Outside `data`, they may also hold a name.
PATHS = {
    "data": ("data_home", "images", "labels", "masks", "boxes", "table", "texts", "test"),
    "model": ("weights", "pretrained"),
    "train": ("tokenizer", "spread"),
}


class Job(NamedTuple):
    run: str
    seed: int

    def __str__(self) -> str:
        return f"{self.run}, seed {self.seed}"


def _distinct(seeds: list[int]) -> list[int]:
    if len(set(seeds)) < len(seeds) or not 0 <= min(seeds) <= max(seeds) < 2**32:
        raise ValueError("Seeds must be different from each other, and from 0 to 2**32 - 1.")
    return seeds


Seeds = Annotated[list[int], Field(min_length=1), AfterValidator(_distinct)]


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
    combinations: Combinations | None = None
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    seeds: Seeds | None = None
    published: dict[str, Annotated[float, Field(ge=0, le=1)]] = {}


class Table(Strict):
    runs: list[str] = ["*"]
    measures: list[str] = ["*"]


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
    seeds: Seeds = [0]
    threads: PositiveInt | Literal["all"] = "all"
    tables: dict[str, Table] = {}
    notes: list[str] = []
    only: list[str] = []
    feedback: str | Literal[False] | None = None
    _origins: dict[str, str] = PrivateAttr({})  # the run that each one was expanded from

    @field_validator("data", "model", mode="before")
    @classmethod
    def _name_alone(cls, given: Any) -> Any:
        return {"name": given} if isinstance(given, str) else given

    @field_validator("threads", mode="before")
    @classmethod
    def _unset_is_all(cls, given: Any) -> Any:
        return "all" if given is None else given

    @classmethod
    def check(cls, contents: dict[str, Any]) -> Self:
        """A valid spec, with its runs expanded and narrowed down to `only`."""
        try:
            spec = cls.model_validate(contents)
        except ValidationError as error:
            raise SpecError("\n".join(map(describe, error.errors()))) from None
        spec._expand()
        spec._narrow()
        return spec

    @classmethod
    def read(cls, path: Path, overrides: Sequence[str] = ()) -> Self:
        """The spec in a file, with its paths made absolute."""
        spec, folder = cls.check(read_spec(path, overrides)), path.resolve().parent
        if spec.feedback is not False:  # a bundled spec's feedback lies in the working directory
            home = Path.cwd() if folder == BUNDLED.resolve() else folder
            spec.feedback = str(home / Path(spec.feedback or f"{path.stem}.feedback.jsonl").expanduser())

        def absolute(name: str) -> str:
            return str(folder / Path(name).expanduser())

        return spec.with_paths(absolute, lambda name: absolute(name) if Path(absolute(name)).exists() else name)

    def with_paths(self, move: Callable[[str], str], move_or_keep: Callable[[str], str] | None = None) -> Self:
        """A copy with its paths moved. `move_or_keep` gets those values that may be a name instead."""
        spec = self.model_copy(update={"runs": {name: run.model_copy() for name, run in self.runs.items()}})
        for part in (spec, *spec.runs.values()):
            for section, keys in PATHS.items():
                mover = move if section == "data" else move_or_keep or move
                setattr(part, section, _moved(getattr(part, section), keys, mover))
        spec.feedback = spec.feedback and move(spec.feedback)
        return spec

    @property
    def jobs(self) -> list[Job]:
        """Seed by seed, so that a sweep that is cut short has every run."""
        seeds = {name: run.seeds or self.seeds for name, run in self.runs.items()}
        turns = range(max(map(len, seeds.values())))
        return [
            Job(name, run_seeds[turn]) for turn in turns for name, run_seeds in seeds.items() if turn < len(run_seeds)
        ]

    def matching(self, patterns: Sequence[str]) -> list[str]:
        """The runs that have one of these names, match it, or were expanded from it."""
        found = (
            name
            for pattern in patterns
            for name in ([pattern] if pattern in self.runs else self.runs)
            if pattern in (name, self._origins.get(name)) or fnmatchcase(name, pattern)
        )
        return [*dict.fromkeys(found)]

    def origin(self, name: str) -> str:
        return f"runs.{self._origins.get(name, name)}"

    def resolved(self) -> dict[str, Any]:
        """The spec with its overrides and defaults written out. It runs as it is."""
        contents = {key: value for key, value in self.model_dump().items() if value not in (None, [], {})}
        for name, run in contents["runs"].items():
            settings = run | {"xil": self.settings(name).xil}
            contents["runs"][name] = {key: value for key, value in settings.items() if value not in (None, {})}
        return contents

    def _expand(self) -> None:
        sizes = (count(run.combinations, run.sweep) * len(run.seeds or self.seeds) for run in self.runs.values())
        total = sum(sizes)
        if total > MOST_JOBS:
            raise SpecError(f"runs: These make {total:,} jobs, and a spec may have {MOST_JOBS:,}. Sweep fewer values.")
        runs: dict[str, Run] = {}
        for origin, run in self.runs.items():
            if not count(run.combinations, run.sweep):
                raise SpecError(f"runs.{origin}.combinations.sizes: There are too few terms for a set of that size.")
            for name, xil, params in variants(origin, run.xil, run.combinations, run.sweep):
                if name in runs:
                    raise SpecError(f"runs.{origin}: There would be two runs named {name!r}. Leave out the repeat.")
                xil, train = params.pop("xil", xil), run.train | params
                runs[name] = run.model_copy(update={"xil": xil, "train": train, "combinations": None, "sweep": {}})
                self._origins[name] = origin
        self.runs = runs

    def _narrow(self) -> None:
        """Patterns become names, so that the tables hold in the resolved spec too."""
        for title, table in self.tables.items():
            table.runs = self._required(table.runs, f"tables.{title}.runs")
        if self.only:
            wanted = [
                name for entry in self.only for name in (self.tables[entry].runs if entry in self.tables else [entry])
            ]
            kept = {*self._required(wanted, "only")}
            self.runs = {name: run for name, run in self.runs.items() if name in kept}
            tables = {title: table for title, table in self.tables.items() if title in self.only}
            self.tables, self.only = tables or {t: own for t, own in self.tables.items() if kept >= {*own.runs}}, []

    def _required(self, patterns: Sequence[str], path: str) -> list[str]:
        for pattern in patterns:
            if not self.matching([pattern]):
                raise SpecError(f"{path}: {unknown('run', pattern, [*self.runs, *self.tables])}")
        return self.matching(patterns)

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
        in_run = getattr(self.runs[name], section)
        prefix = f"{self.origin(name)}." if (key in in_run if key else in_run) else ""
        return f"{prefix}{section}{f'.{key}' if key else ''}"


def _merged(base: Section, in_run: Section) -> Section:
    """A run that names another data set or model does not inherit the options of the first."""
    replaces = any(key in in_run and in_run[key] != base.get(key) for key in ("name", "class", "pretrained"))
    is_other_kind = any(key in in_run and key not in base for key in ("images", "table", "texts"))
    return in_run if replaces or is_other_kind else base | in_run


def _moved(section: Section, keys: Sequence[str], move: Callable[[str], str]) -> Section:
    def moved(value: Any) -> Any:
        return (
            _moved(value, keys, move) if isinstance(value, dict) else move(value) if isinstance(value, str) else value
        )

    return {key: moved(value) if key in keys else value for key, value in section.items()}
