"""The loss terms. Embeddings are (members, cases, width): an ensemble's members train side by side."""

import torch
from torch import Tensor
from torch.nn import functional

from casewise_models.lesson import FAR, NEAR

_TINY = 1e-6


def pairwise_loss(cosines: Tensor, relations: Tensor, margin: float, counted: Tensor) -> Tensor:
    """The paper's loss: 1 - s for near pairs, max(s - margin, 0) for far ones, and nothing in between.

    Near and far pairs are averaged apart, so that the commoner kind does not drown the other.
    """
    near, far = (counted * (relations == relation) for relation in (NEAR, FAR))
    near, far = near / near.sum().clamp(min=1), far / far.sum().clamp(min=1)
    return (near * (1 - cosines) + far * (cosines - margin).relu()).sum()


def head_loss(outputs: Tensor, truth: Tensor, output: str, counted: Tensor) -> Tensor:
    """`truth` is (cases, columns) with NaN for unknown; `counted` is (members, cases)."""
    known = ~truth.isnan()
    truth = truth.nan_to_num().expand_as(outputs)
    if output == "numbers":
        losses = (outputs - truth) ** 2
    elif output == "any_of":
        losses = functional.binary_cross_entropy_with_logits(outputs, truth, reduction="none")
    else:
        losses = -truth * outputs.log_softmax(-1) * truth.shape[-1]
    return _known_mean(losses, known, counted)


def vote_loss(weights: Tensor, truth: Tensor, output: str, counted: Tensor) -> Tensor:
    """The error of the vote itself, when each case is answered by the others with these (members, cases, cases)
    weights."""
    known = ~truth.isnan()
    truth = truth.nan_to_num()
    voted = weights @ truth
    if not known.all():
        voted = voted / (weights @ known.float()).clamp(min=_TINY)
    if output == "numbers":
        losses = (voted - truth).abs()
    elif output == "any_of":
        losses = -(torch.where(truth > 0, voted, 1 - voted).clamp(min=0) + 1e-3).log()
    else:
        known = known & (truth @ truth.sum(0) > 1)[:, None]  # a case alone in its class cannot be answered
        losses = -truth * (voted + _TINY).log() * truth.shape[-1]
    return _known_mean(losses, known, counted)


def _known_mean(losses: Tensor, known: Tensor, counted: Tensor) -> Tensor:
    weights = counted[..., None] * known
    return (losses * weights).sum() / weights.sum().clamp(min=1)
