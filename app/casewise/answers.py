"""The shapes of what Casewise says, in Python and in the OpenAPI document."""

from typing import Any, Literal

from pydantic import BaseModel, Field

Value = float | str
Reason = dict[str, float] | str | list[str]


class Notice(BaseModel):
    code: str = Field(description="Stable, for programs.", examples=["invalid_molecule"])
    message: str = Field(examples=["'C1CC' is not a valid SMILES: ring 1 is not closed."])


class Failure(BaseModel):
    """A refused request, or a refused item of a batch."""

    error: Notice


class ModelRef(BaseModel):
    name: str = Field(examples=["odorants"])
    version: str = Field(examples=["3"])


class Case(BaseModel):
    """A training case. An answer-only key gets no id, fields, input or picture."""

    id: str | None = Field(None, examples=["ethyl vanillin"])
    label: Value = Field(examples=["pleasant"])
    explanation: Reason | None = Field(examples=[["sweet", "vanilla"]])
    unknown_tags: list[str] = Field([], description="Tags whose cell was blank: they count neither way.")
    fields: dict[str, str] = Field({}, description="The columns that the recipe lists under `show`.")
    input: dict[str, Any] | None = None
    picture: str | None = Field(None, description="The URL of a thumbnail or a drawn structure.")


class NearCase(Case):
    distance: float = Field(description="Euclidean, between unit embeddings: from 0 to 2.", examples=[0.21])


class Neighbor(NearCase):
    weight: float = Field(description="Its share of the prediction. The weights sum to 1.", examples=[0.34])
    explanation_weight: float = Field(description="Its share of the explanation.", examples=[0.34])
    similarity: float | None = Field(None, description="Tanimoto similarity, for molecules.")


class Prototype(Case):
    scope: str | None = Field(None, description="The class that it was chosen within; null for all cases.")
    distance: float | None = Field(None, description="From the query, in an answer.")


class Criticism(Prototype):
    witness: float = Field(description="Above 0 the prototypes miss this region; below 0 they overstate it.")


class Screening(BaseModel):
    """The recipe's positive class against its threshold. It may be flagged while another class leads."""

    positive: str
    probability: float
    threshold: float
    sensitivity: float = Field(description="What the threshold was set to reach on held-out rows.")
    flagged: bool


class Prediction(BaseModel):
    value: Value = Field(examples=["pleasant"])
    probabilities: dict[str, float] | None = Field(None, description="For a class: each one's share of the vote.")
    interval: list[float] | None = Field(None, description="For a number: the low and high ends.")
    set: list[str] | None = Field(None, description="For a class: those that cannot be ruled out, likeliest first.")
    coverage: float | None = Field(description="How often the interval or set is meant to hold the truth.")
    screening: Screening | None = None


class Explanation(BaseModel):
    value: Reason = Field(examples=[["sweet", "vanilla"]])
    probabilities: dict[str, float] | None = None
    summary: str


class Trust(BaseModel):
    familiar: bool
    familiarity: float = Field(description="The share of calibration cases at least as far from the training data.")


class Answer(BaseModel):
    model: ModelRef
    input: dict[str, Any] = Field(description="The input as it was understood.", examples=[{"canonical": "CCO"}])
    prediction: Prediction
    explanation: Explanation | None
    summary: str = Field(description="The answer in one sentence, with or without an explanation.")
    neighbors: list[Neighbor]
    prototypes: list[Prototype]
    criticisms: list[Criticism]
    contrast: NearCase | None
    trust: Trust | None = Field(description="Null when the model had too few calibration rows.")
    warnings: list[Notice]


class Batch(BaseModel):
    results: list[Answer | Failure]


class Gallery(BaseModel):
    model: ModelRef
    label: str | None
    prototypes: list[Prototype]
    criticisms: list[Criticism]


class Score(BaseModel):
    value: float
    interval: list[float] = Field(description="95%.")


class Scores(BaseModel):
    """By part (label, explanation, joint, screening, trust), then by score."""

    rows: int
    model: dict[str, dict[str, Score]]
    baseline: dict[str, dict[str, Score]] = Field(description="Always the training mean, or the commonest class.")


class InputInfo(BaseModel):
    kind: str
    columns: list[str]
    categories: dict[str, list[str]] | None = None
    example: Any = None


class TargetInfo(BaseModel):
    kind: str
    columns: list[str]
    classes: list[str] | None = None
    tags: list[str] | None = None
    thresholds: dict[str, float] | None = Field(None, description="The share of the vote at which a tag is reported.")
    tertiles: list[float] | None = None
    far: float | None = Field(None, description="A contrasting case's label differs from the prediction by more.")


class ModelInfo(ModelRef):
    versions: list[str] = []
    created: str
    notice: str | None
    input: InputInfo
    label: TargetInfo
    explanation: TargetInfo | None
    scopes: list[str] = Field(description="What `label` may be on the prototypes route.")
    method: str
    k: int
    kernel_width: float
    coverage: float
    counts: dict[str, int]
    scores: Scores | None
    warnings: list[Notice]


class LoadProblem(Failure):
    name: str


class ModelList(BaseModel):
    models: list[ModelInfo]
    problems: list[LoadProblem] = Field(description="Current versions that could not be loaded.")


class Access(BaseModel):
    access: Literal["full", "answers", "none"]
