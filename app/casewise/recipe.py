"""The recipe: which table, which columns, and how to train."""

import tomllib
from collections import Counter
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, SerializeAsAny, ValidationError, field_validator, model_validator

from casewise.store import check_name
from casewise_index.cells import name_key
from casewise_index.errors import DataError, quoted, suggestion
from casewise_index.targets import EXPLANATION_KINDS, LABEL_KINDS
from casewise_models.inputs import input_kind
from casewise_models.inputs.base import InputOptions
from casewise_models.settings import METHODS, Training


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Data(_Section):
    table: str | None = None
    id: str | None = None
    split: str | None = None
    group: str | None = None
    show: list[str] = []
    validation_share: float = Field(0.1, ge=0, le=0.45)
    test_share: float = Field(0.15, ge=0, le=0.45)
    merge_replicates: bool = False
    skip_bad_rows: bool = False
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None


class LabelSection(_Section):
    kind: str
    column: str
    positive: str | None = Field(None, coerce_numbers_to_str=True)
    sensitivity: float | None = Field(None, gt=0, lt=1)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.kind not in LABEL_KINDS:
            raise ValueError(f"{quoted(self.kind)} is not a kind of label. {suggestion(self.kind, LABEL_KINDS)}")
        if (self.positive is None) != (self.sensitivity is None):
            raise ValueError("positive and sensitivity go together")
        if self.positive is not None and LABEL_KINDS[self.kind].output != "one_of":
            raise ValueError("only a class label can have a positive class")
        return self


class ExplanationSection(_Section):
    kind: str
    columns: list[str] = Field(min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _one_column(cls, given: Any) -> Any:
        if isinstance(given, dict) and "column" in given and "columns" not in given:
            return {key: value for key, value in given.items() if key != "column"} | {"columns": [given["column"]]}
        return given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.kind not in EXPLANATION_KINDS:
            raise ValueError(
                f"{quoted(self.kind)} is not a kind of explanation. {suggestion(self.kind, EXPLANATION_KINDS)}"
            )
        if EXPLANATION_KINDS[self.kind].one_column and len(self.columns) > 1:
            raise ValueError(f"an explanation of kind {self.kind} has one column")
        return self


class Pairs(_Section):
    table: str
    columns: list[str] = Field(["a", "b", "judgment"], min_length=3, max_length=3)


class Recipe(_Section):
    name: str
    notice: str | None = None
    data: Data = Data()
    input: SerializeAsAny[InputOptions]
    label: LabelSection
    explanation: ExplanationSection | None = None
    pairs: Pairs | None = None
    training: Training = Training()

    @field_validator("input", mode="before")
    @classmethod
    def _of_its_kind(cls, given: Any) -> Any:
        if isinstance(given, dict) and isinstance(given.get("kind"), str):
            return input_kind(given["kind"]).Options.model_validate(given)
        return given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        check_name(self.name)
        roles = [*self.input.columns, self.label.column, *self.explanation_columns]
        if twice := [column for column, count in Counter(map(name_key, roles)).items() if count > 1]:
            raise ValueError(f"column {quoted(twice[0])} is named twice among the input, the label and the explanation")
        if self.training.balance and LABEL_KINDS[self.label.kind].output != "one_of":
            raise ValueError("balance needs a class label")
        if reason := self.cannot_train(self.training.method):
            raise ValueError(reason)
        return self

    def cannot_train(self, method: str) -> str | None:
        terms = METHODS[method].terms
        if self.explanation is None and METHODS[method].needs_explanation:
            return f"the method {method} needs an [explanation]"
        if "head_joint" in terms and self.explanation and {self.label.kind, self.explanation.kind} != {"class"}:
            return f"the method {method} needs a label and an explanation that are both classes"
        if self.pairs and method == self.training.method and not terms & {"pair_y", "pair_e"}:
            return f"the method {method} has no pairwise loss for [pairs] to feed"
        return None

    @property
    def explanation_columns(self) -> list[str]:
        return self.explanation.columns if self.explanation else []

    def for_manifest(self) -> dict[str, Any]:
        """What was written, with this machine's folders left out."""
        written = self.model_dump(mode="json", exclude_unset=True, exclude_none=True)
        for section in filter(lambda value: isinstance(value, dict), written.values()):
            for key in section.keys() & {"table", "backbone"}:
                if Path(section[key]).is_absolute():
                    section[key] = Path(section[key]).name
        return written


def load_recipe(path: Path, table: Path | None = None) -> Recipe:
    """The recipe with its paths made absolute. `table` replaces the one that it names."""
    try:
        raw = path.read_bytes()
        written = tomllib.loads(raw.decode("utf-16" if raw[:2] in {b"\xff\xfe", b"\xfe\xff"} else "utf-8-sig"))
    except OSError as error:
        raise DataError(f"The recipe {path} cannot be opened: {error.strerror}.") from None
    except UnicodeError:
        raise DataError(f"The recipe {path} is not UTF-8 text.") from None
    except tomllib.TOMLDecodeError as error:
        raise DataError(f"The recipe {path} is not valid TOML: {error}.") from None
    recipe = parse_recipe(written, str(path))

    def beside(name: str) -> str:
        return str((path.parent / name.replace("\\", "/")).absolute())

    if table is None and recipe.data.table is None:
        raise DataError(f"The recipe {path} names no table. Add table under [data], or pass --table.")
    recipe.data = recipe.data.model_copy(
        update={"table": str(table.absolute()) if table else beside(recipe.data.table or "")}
    )
    recipe.input = recipe.input.resolved(path.parent)
    if recipe.pairs:
        recipe.pairs.table = beside(recipe.pairs.table)
    return recipe


def parse_recipe(written: dict[str, Any], source: str) -> Recipe:
    try:
        return Recipe.model_validate(written)
    except ValidationError as error:
        faults = "\n".join(f"  {_fault(fault, written)}" for fault in error.errors())
        raise DataError(f"The recipe {source} cannot be used:\n{faults}", "invalid_recipe") from None


def _fault(fault: Any, written: dict[str, Any]) -> str:
    path = [str(part) for part in fault["loc"]]
    place = ".".join(path)
    if fault["type"] == "extra_forbidden":
        sections: dict[str, type[BaseModel]] = {
            "data": Data,
            "label": LabelSection,
            "explanation": ExplanationSection,
            "pairs": Pairs,
            "training": Training,
            "input": input_kind(written["input"]["kind"]).Options
            if path[0] == "input" and "kind" in written["input"]
            else InputOptions,
        }
        keys = (sections[path[0]] if len(path) > 1 else Recipe).model_fields
        return f"{quoted(place)} is not a known key. {suggestion(path[-1], keys)}"
    if fault["type"] == "missing":
        return f"{place} is missing."
    message = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return f"{place}: {message}" if place else message
