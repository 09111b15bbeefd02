"""What every kind of input provides, to training and serving alike."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from casewise_index.arrays import Array
from casewise_index.cells import Decimal
from casewise_index.errors import DataError, Notice
from casewise_models.machine import MemoryBudget

if TYPE_CHECKING:
    from casewise_models.lesson import Lesson


@dataclass(frozen=True)
class Limits:
    atoms: int = 200
    pixels: int = 80_000_000
    memory: MemoryBudget = field(default_factory=lambda: MemoryBudget(1024 * 2**20))


class Source(NamedTuple):
    """What a cell needs to know of the table that it came from."""

    folder: Path
    decimal: Decimal


class Media(NamedTuple):
    content: bytes
    media_type: str


class Block(NamedTuple):
    """A run of features that the network scales in one way."""

    width: int
    scaling: Literal["measures", "descriptors", "counts", "indicators", "activations"]


@dataclass
class Reading:
    """An input that has been understood."""

    content: Any
    shown: dict[str, Any]  # how the answer reports it
    key: str  # equal for inputs that are the same
    warnings: list[Notice] = field(default_factory=list)


class InputOptions(BaseModel):
    """A recipe's [input] section."""

    model_config = ConfigDict(extra="forbid")

    kind: str
    columns: list[str] = Field(min_length=1)

    def resolved(self, folder: Path) -> InputOptions:
        """These options with any path made independent of the recipe's folder."""
        return self


@dataclass(frozen=True)
class InputSpec:
    """All that is needed to open an input kind in any process."""

    kind: str
    state: dict[str, Any]
    backbone: Path | None = None

    def open(self, limits: Limits | None = None, threads: int = 1) -> Input:
        from casewise_models.inputs import input_kind

        return input_kind(self.kind)(self, limits or Limits(), threads)

    def updated(self, **state: Any) -> InputSpec:
        return replace(self, state=self.state | state)


class Input(ABC):
    Options: ClassVar[type[InputOptions]] = InputOptions
    libraries: ClassVar[tuple[str, ...]] = ()  # distributions whose version can move the features
    heavy: ClassVar[bool] = False  # slow enough to cache, and to keep out of the way of quick requests

    def __init__(self, spec: InputSpec, limits: Limits, threads: int) -> None:
        self.spec = spec
        self.limits = limits
        self.columns: list[str] = spec.state["columns"]

    @classmethod
    def draft(cls, options: Any, columns: Mapping[str, Sequence[str]]) -> InputSpec:
        """A spec that can `read`. `fit` makes of it one that can give features."""
        return InputSpec(options.kind, options.model_dump(mode="json", exclude={"kind"}))

    def fit(self, values: Sequence[Any], keys: Sequence[str], lesson: Lesson, cache: Path) -> InputSpec:
        """Learn what the features need from the training rows."""
        return self.spec

    @property
    def learns_from_labels(self) -> bool:
        """Whether `fit` sees labels, so that only rows kept from it can be used for tuning."""
        return False

    def from_cells(self, cells: Sequence[str], source: Source) -> Any:
        """A table row's input, as a request would carry it."""
        return cells[0]

    def from_argument(self, text: str) -> Any:
        """A command-line argument's input, as a request would carry it."""
        return text

    def from_wire(self, item: Any) -> Any:
        """An item of a tensor of byte strings, as a request would carry it."""
        return item.decode("utf-8", "replace") if isinstance(item, bytes) else item

    @abstractmethod
    def read(self, value: Any) -> Reading: ...

    @abstractmethod
    def features(self, reading: Reading) -> Array: ...

    @property
    @abstractmethod
    def blocks(self) -> list[Block]: ...

    @property
    @abstractmethod
    def feature_names(self) -> list[str]: ...

    @abstractmethod
    def probes(self) -> list[Any]:
        """Synthetic inputs, as JSON values, that exercise the reading and the features."""

    def describe(self) -> dict[str, Any]:
        """What a client needs to know to send this input."""
        return {"kind": self.spec.kind, "columns": self.columns}

    def is_quick(self, value: Any) -> bool:
        """Whether this input is sure to take only milliseconds."""
        return not self.heavy

    def digest(self, value: Any) -> str:
        """Names a heavy input in the cache, without the work of reading it."""
        raise NotImplementedError

    def reading_settings(self) -> Any:
        """The settings that `read` and `stored_picture` depend on, for the cache."""
        return self.spec.state

    def remarks(self, values: Sequence[Any]) -> list[Notice]:
        """What a user should know about these training inputs as a whole."""
        return []

    def signatures(self, features: Array) -> Array:
        """What `similarities` needs of each case."""
        return np.zeros((len(features), 0), np.uint8)

    def similarities(self, features: Array, signatures: Array) -> list[float] | None:
        """The field's own measure of likeness between a query and cases, if it has one."""
        return None

    def scaffold(self, reading: Reading) -> str:
        raise DataError('group = "scaffold" needs molecules as input, or a column of that name.')

    @property
    def has_pictures(self) -> bool:
        return False

    def stored_picture(self, reading: Reading) -> bytes | None:
        """What the bundle keeps of a case for `case_picture`."""
        return None

    def case_picture(self, shown: Mapping[str, Any], stored: bytes | None) -> Media | None:
        return None

    def depict(self, reading: Reading) -> Media | None:
        """A picture of a query, as the model understood it."""
        return self.case_picture(reading.shown, self.stored_picture(reading))
