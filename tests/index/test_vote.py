import numpy as np
from pytest import approx

from casewise_index.targets import Classes, Number, Scores, Tags
from casewise_index.vote import Voter

NAN = np.nan
GRADES = Classes(["grade"], ["a", "b"], prior=[0.9, 0.1])


def cast(voter, distances, labels, explanations):
    return voter.cast(
        np.array([distances], float), np.array([labels], float)[..., None], np.array([explanations], float)
    )


def test_a_blank_score_is_unknown_not_zero():
    voter = Voter(Number(["y"], ["y"]), Scores(["a", "b", "c"], ["a", "b", "c"]), 3, 1.0)
    ballot = cast(voter, [0, 0, 0], [1, 2, 6], [[2, 10, NAN], [4, NAN, NAN], [NAN, NAN, NAN]])
    assert ballot.label[0] == approx([3])
    assert ballot.explanation_weights[0] == approx([0.5, 0.5, 0])
    assert voter.explanation.decide(ballot.explanation[0]) == {"value": {"a": approx(3), "b": approx(10)}}


def test_a_reason_comes_only_from_the_winning_class():
    voter = Voter(GRADES, Classes(["why"], ["p", "q", "r"]), 5, 1.0)
    ballot = cast(voter, [0] * 5, [0, 0, 0, 1, 1], [[0], [1], [NAN], [2], [2]])
    assert ballot.explanation[0] == approx([0.5, 0.5, 0])


def test_a_far_neighbour_explains_when_no_near_one_can():
    ballot = cast(Voter(GRADES, Scores(["a"], ["a"]), 2, 0.001), [0, 2], [0, 0], [[NAN], [7]])
    assert ballot.explanation[0] == approx([7])


def test_class_balancing_is_inside_the_weights():
    ballot = cast(Voter(GRADES, None, 2, 1.0, balance=1), [0, 0], [0, 1], [[], []])
    assert ballot.weights[0] == approx([0.1, 0.9])
    assert ballot.label[0] == approx([0.1, 0.9])


def test_tags_are_apart_by_jaccard_distance_over_what_both_know():
    tags = Tags(list("abc"), list("abc"))
    others = np.array([[1, 0, 1], [1, NAN, 0], [0, 0, 0], [NAN] * 3])
    assert tags.distances(np.array([[1.0, 1, 0]]), others)[0] == approx([2 / 3, 0, 1, NAN], nan_ok=True)


def test_near_and_far_come_from_the_data_unless_given():
    values = np.linspace(0, 100, 101)[:, None]
    fitted = Number(["y"], ["y"]).fitted(values)
    assert (fitted.near, fitted.far) == approx((6, 38), abs=1)
    given = Number(["y"], ["y"]).fitted(values, 10, 20)
    assert (given.near, given.far) == (10, 20)
