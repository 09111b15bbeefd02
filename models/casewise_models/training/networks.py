"""The trained layers, and the whole network from features to a unit embedding."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from casewise_models.training.forest import Forest
from casewise_models.training.scaling import Scaler

DROPOUT = 0.2
LIFT = 0.5  # an extra coordinate, so that scaling to unit length keeps how far out an input lies


class Members(nn.Module):
    """Several small networks, run as one batch: (cases, inputs) to (members, cases, width).

    With `linear_twins`, as many members again have no hidden layer. They steady an ensemble that has few rows.
    """

    def __init__(self, count: int, widths: list[int], input_length: float, *, linear_twins: bool = False) -> None:
        super().__init__()
        shapes = [widths, [widths[0], widths[-1]]] if linear_twins else [widths]
        self.stacks = nn.ModuleList(_Stack(count, shape, input_length) for shape in shapes)

    def forward(self, inputs: Tensor, only: Tensor | None = None) -> Tensor:
        return torch.cat([stack(inputs, only) for stack in self.stacks])

    def keep_first(self) -> None:
        for parameter in self.parameters():
            parameter.data = parameter.data[:1].clone()


class _Stack(nn.Module):
    def __init__(self, count: int, widths: list[int], input_length: float) -> None:
        super().__init__()
        spreads = [0.5 / input_length, *(width**-0.5 for width in widths[1:-1])]
        shapes = list(pairwise(widths))
        self.weights = nn.ParameterList(
            torch.randn(count, *shape) * spread for shape, spread in zip(shapes, spreads, strict=True)
        )
        self.biases = nn.ParameterList(0.01 * torch.randn(count, 1, width) for _, width in shapes)

    def forward(self, inputs: Tensor, only: Tensor | None) -> Tensor:
        hidden = inputs[None]
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            if layer:
                hidden = functional.gelu(hidden)
                if self.training:  # one mask for all members: drawing them is most of a step's time
                    hidden = hidden * ((torch.rand(hidden.shape[1:]) > DROPOUT) / (1 - DROPOUT))
            hidden = hidden @ weight + bias if only is None else hidden @ weight[only] + bias[only]
        return hidden


class Mix(NamedTuple):
    """Each part's share of the squared distance between two embeddings."""

    trained: float
    plain: float = 0.0
    forest: float = 0.0


def trained_part(hidden: Tensor) -> Tensor:
    return functional.normalize(functional.normalize(hidden, dim=-1).transpose(0, 1).flatten(1), dim=1)


def plain_part(plain: Tensor) -> Tensor:
    return functional.normalize(functional.pad(plain[:, :-1], (0, 1), value=LIFT), dim=1)


def forest_part(forest: Forest, features: Tensor) -> Tensor:
    return functional.normalize(forest(features), dim=1)


class Network(nn.Module):
    def __init__(self, scaler: Scaler, members: Members, forest: Forest | None, mix: Mix) -> None:
        super().__init__()
        self.scaler, self.members, self.forest, self.mix = scaler, members, forest, mix

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        inputs, plain = self.scaler(features)
        parts = [trained_part(self.members(inputs)) * self.mix.trained**0.5]
        if self.mix.plain:
            parts.append(plain_part(plain) * self.mix.plain**0.5)
        if self.forest:
            parts.append(forest_part(self.forest, features) * self.mix.forest**0.5)
        return functional.normalize(torch.cat(parts, 1), dim=1), plain
