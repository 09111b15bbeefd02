"""Kinds of label and explanation. A new kind is one module, and its entry in these tables."""

from typing import Any

from casewise_index.targets.base import Label, Target
from casewise_index.targets.classes import Classes
from casewise_index.targets.number import Number
from casewise_index.targets.scores import Scores
from casewise_index.targets.tags import Tags

LABEL_KINDS: dict[str, type[Label]] = {"number": Number, "class": Classes}
EXPLANATION_KINDS: dict[str, type[Target]] = {"scores": Scores, "class": Classes, "tags": Tags}


def restore_label(state: dict[str, Any]) -> Label:
    return LABEL_KINDS[state["kind"]].restore(state)


def restore_explanation(state: dict[str, Any] | None) -> Target | None:
    return EXPLANATION_KINDS[state["kind"]].restore(state) if state else None
