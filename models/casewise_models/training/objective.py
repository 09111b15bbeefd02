"""Sums the loss terms that a method names, for one batch. Every method, and fine-tuning, trains through this."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from casewise_index.arrays import Array, known_mean
from casewise_index.targets.base import Target
from casewise_models.lesson import Lesson
from casewise_models.settings import Term
from casewise_models.training.losses import head_loss, pairwise_loss, vote_loss

VOTE_TEMPERATURE = 0.05
REMEMBER_RELATIONS_UP_TO = 3000


class Goal(nn.Module):
    """One target as the losses see it, with its output layer."""

    def __init__(self, target: Target, values: Array, width: int) -> None:
        super().__init__()
        self.target, self.values = target, values
        self.head = nn.Linear(width, len(target.names))
        self.centre, self.spread = np.zeros(len(target.names)), 1.0
        if target.output == "numbers":
            # One scale for all columns, as the mean absolute error has.
            self.centre = np.array(target.prior)
            self.spread = float(known_mean(np.abs(values - self.centre).ravel(), 0)) or 1.0

    def truth(self, rows: Array) -> Tensor:
        scaled = (self.target.dense(self.values[rows]) - self.centre) / self.spread
        return torch.as_tensor(scaled, dtype=torch.float32, device=self.head.weight.device)

    def answer(self, hidden: Tensor) -> Array:
        outputs = self.head(hidden)
        if self.target.output != "numbers":
            outputs = outputs.softmax(-1) if self.target.output == "one_of" else outputs.sigmoid()
        return outputs.mean(0).detach().cpu().double().numpy() * self.spread + self.centre


class Objective(nn.Module):
    def __init__(self, lesson: Lesson, width: int) -> None:
        super().__init__()
        self.lesson = lesson
        self.label = Goal(lesson.label, lesson.labels, width)
        self.explanation = Goal(lesson.explanation, lesson.explanations, width) if lesson.explanation else None
        if lesson.settings.method == "cartesian":
            both = np.hstack([lesson.labels, lesson.explanations])
            self.combinations = np.unique(both[~np.isnan(both).any(1)], axis=0)
            self.joint_head = nn.Linear(width, len(self.combinations))
        everyone = np.arange(len(lesson.labels))
        self._relations = lesson.relations(everyone, everyone) if len(everyone) <= REMEMBER_RELATIONS_UP_TO else None

    def forward(self, hidden: Tensor, rows: Array, counted: Tensor, terms: Mapping[Term, float]) -> Tensor:
        """`hidden` is (members, cases, width), and `counted` is 0 where a member holds a case out."""
        settings = self.lesson.settings
        unit = functional.normalize(hidden, dim=-1)
        cosines = unit @ unit.mT
        paired = counted[:, :, None] * counted[:, None, :] * (1 - torch.eye(len(rows), device=hidden.device))
        weights = (cosines / VOTE_TEMPERATURE + (paired - 1) * 1e4).softmax(-1) if "vote" in terms else None
        by_label, by_explanation = self._batch_relations(rows, hidden.device)

        loss = hidden.sum() * 0
        parts: list[tuple[Goal | None, Term, Term, Tensor, float, float]] = [
            (self.label, "head_y", "pair_y", by_label, settings.label_margin, 1.0),
            (
                self.explanation,
                "head_e",
                "pair_e",
                by_explanation,
                settings.explanation_margin,
                settings.explanation_weight,
            ),
        ]
        for goal, head, pair, relations, margin, scale in parts:
            if goal is None:
                continue
            truth, output = goal.truth(rows), goal.target.output
            if head in terms:
                loss = loss + scale * terms[head] * head_loss(goal.head(hidden), truth, output, counted)
            if pair in terms:
                loss = loss + scale * terms[pair] * pairwise_loss(cosines, relations, margin, paired)
            if weights is not None:
                loss = loss + scale * terms["vote"] * vote_loss(weights, truth, output, counted)
        if "head_joint" in terms:
            both = np.hstack([self.lesson.labels[rows], self.lesson.explanations[rows]])
            matches = np.where(np.isnan(both[:, 1:]), np.nan, (both[:, None] == self.combinations).all(-1))
            truth = torch.as_tensor(matches, dtype=torch.float32, device=hidden.device)
            loss = loss + terms["head_joint"] * head_loss(self.joint_head(hidden), truth, "one_of", counted)
        return loss

    def judged(self, left: Tensor, right: Tensor, relations: Tensor, counted: Tensor) -> Tensor:
        """The pairwise loss on pairs that people marked alike or unlike."""
        cosines = functional.cosine_similarity(left, right, dim=-1)
        return pairwise_loss(cosines, relations, self.lesson.settings.explanation_margin, counted)

    def answers(self, hidden: Tensor, terms: set[Term]) -> tuple[Array | None, Array | None]:
        """What the output layers that these terms train say of the label and the explanation."""
        if "head_joint" in terms:
            assert self.explanation
            shares = self.joint_head(hidden).softmax(-1).mean(0).detach().cpu().double().numpy()
            # The best pair wins whole, as in the paper; the shares still rank the cases for AUC.
            shares = (shares + (shares == shares.max(1, keepdims=True))) / 2
            label, explanation = (
                shares @ goal.target.dense(self.combinations[:, [side]])
                for side, goal in enumerate((self.label, self.explanation))
            )
            return label, explanation
        return (
            self.label.answer(hidden) if "head_y" in terms else None,
            self.explanation.answer(hidden) if "head_e" in terms and self.explanation else None,
        )

    def _batch_relations(self, rows: Array, device: torch.device) -> list[Tensor]:
        if self._relations is None:
            relations = self.lesson.relations(rows, rows)
        else:
            relations = self._relations[0][rows][:, rows], self._relations[1][rows][:, rows]
        return [torch.as_tensor(relation, device=device) for relation in relations]
