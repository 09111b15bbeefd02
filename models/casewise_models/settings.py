"""A recipe's [training] section, and what each method trains."""

from typing import Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from casewise_index.errors import quoted, suggestion

Term = Literal["head_y", "head_e", "head_joint", "pair_y", "pair_e", "vote"]


class Method(NamedTuple):
    """Phases of training, each a sum of loss terms. The paper scores some methods by their output layers."""

    phases: tuple[tuple[Term, ...], ...]
    scored_by: Literal["neighbours", "heads"] = "neighbours"

    @property
    def terms(self) -> set[Term]:
        return {term for phase in self.phases for term in phase}

    @property
    def needs_explanation(self) -> bool:
        return "vote" not in self.terms and bool(self.terms & {"head_e", "head_joint", "pair_e"})


METHODS = {
    "baseline-y": Method((("head_y",),), "heads"),
    "baseline-e": Method((("head_e",),), "heads"),
    "multitask": Method((("head_y", "head_e"),), "heads"),
    "cartesian": Method((("head_joint",),), "heads"),
    "embedding-y": Method((("head_y",),)),
    "embedding-e": Method((("head_e",),)),
    "pairwise-y": Method((("head_y",), ("pair_y",))),
    "pairwise-e": Method((("head_e",), ("pair_e",))),
    "pairwise-ye": Method((("head_y",), ("pair_y", "pair_e"))),
    "auto": Method((("pair_y", "pair_e", "vote"),)),
}
MOST_NEIGHBOURS = 200


class Training(BaseModel):
    """None means that the method, or the data, decides."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)

    method: str = "auto"
    seed: int = Field(0, ge=0, lt=2**31)
    k: int | None = Field(None, ge=1, le=MOST_NEIGHBOURS)
    kernel_width: float | None = Field(None, ge=1e-4)
    balance: float = Field(0.0, ge=0, le=1)
    coverage: float = Field(0.9, ge=0.5, lt=1)
    prototypes: int | None = Field(None, ge=1, le=1000)
    criticisms: int | None = Field(None, ge=0, le=200)

    epochs: int | None = Field(None, ge=1)
    batch_size: int | None = Field(None, ge=2)
    learning_rate: float | None = Field(None, gt=0)
    hidden: list[int] | None = None
    embedding: int | None = Field(None, ge=2, le=1024)
    select_features: int | None = Field(None, ge=1)
    transform: Literal["auto", "log100"] = "auto"

    label_near: float | None = Field(None, ge=0)
    label_far: float | None = Field(None, ge=0)
    label_margin: float = Field(0.25, ge=-1, le=1)
    explanation_near: float | None = Field(None, ge=0)
    explanation_far: float | None = Field(None, ge=0)
    explanation_margin: float = Field(0.25, ge=-1, le=1)
    explanation_weight: float = Field(1.0, ge=0)  # the paper's w and λ

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.method not in METHODS:
            raise ValueError(f"{quoted(self.method)} is not a method. {suggestion(self.method, METHODS)}")
        if any(not 1 <= width <= 8192 for width in self.hidden or []):
            raise ValueError("each hidden layer must be from 1 to 8192 wide")
        for part in ("label", "explanation"):
            near, far = getattr(self, f"{part}_near"), getattr(self, f"{part}_far")
            if near is not None and far is not None and near > far:
                raise ValueError(f"{part}_near must not exceed {part}_far")
        return self
