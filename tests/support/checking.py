"""Recomputes an answer from its neighbours, as a user would, with none of Casewise's code."""

import math

from pytest import approx


def assert_recomputable(answer, info):
    neighbours, prediction = answer["neighbors"], answer["prediction"]
    assert sum(case["weight"] for case in neighbours) == approx(1)
    assert [case["distance"] for case in neighbours] == sorted(case["distance"] for case in neighbours)
    if info["label"]["kind"] == "number":
        assert prediction["value"] == approx(sum(case["weight"] * case["label"] for case in neighbours))
    else:
        _assert_class_vote(prediction, [(case["label"], case["weight"]) for case in neighbours])
        assert prediction["set"] is None or prediction["value"] in prediction["set"]
    _assert_explanation(answer, info)


def assert_gaussian(answer, info):
    kernel = [math.exp(-(case["distance"] ** 2) / (2 * info["kernel_width"] ** 2)) for case in answer["neighbors"]]
    assert [case["weight"] for case in answer["neighbors"]] == approx([each / sum(kernel) for each in kernel], abs=1e-9)


def _assert_class_vote(decision, votes):
    shares = {name: sum(weight for voted, weight in votes if voted == name) for name in decision["probabilities"]}
    assert decision["probabilities"] == approx(shares)
    assert shares[decision["value"]] == approx(max(shares.values()))


def _assert_explanation(answer, info):
    neighbours, explanation, kind = answer["neighbors"], answer["explanation"], (info["explanation"] or {}).get("kind")
    both_classes = kind == info["label"]["kind"] == "class"
    eligible = [
        case["weight"]
        * (case["explanation"] is not None)
        * (not both_classes or case["label"] == answer["prediction"]["value"])
        for case in neighbours
    ]
    assert [case["explanation_weight"] for case in neighbours] == approx(
        [weight / (sum(eligible) or 1) for weight in eligible]
    )
    if not sum(eligible):
        assert explanation is None
        return
    voters = [case for case in neighbours if case["explanation_weight"]]

    def mean(pairs):
        return sum(value * case["explanation_weight"] for case, value in pairs) / sum(
            case["explanation_weight"] for case, _ in pairs
        )

    if kind == "class":
        _assert_class_vote(explanation, [(case["explanation"], case["explanation_weight"]) for case in voters])
    elif kind == "scores":
        names = {name for case in voters for name in case["explanation"]}
        expected = {
            name: mean([(case, case["explanation"][name]) for case in voters if name in case["explanation"]])
            for name in names
        }
        assert explanation["value"] == approx(expected)
    else:
        thresholds = info["explanation"]["thresholds"]
        known = {
            tag: [(case, tag in case["explanation"]) for case in voters if tag not in case.get("unknown_tags", [])]
            for tag in thresholds
        }
        assert explanation["probabilities"] == approx({tag: mean(pairs) for tag, pairs in known.items() if pairs})
        assert explanation["value"] == [
            tag for tag, share in explanation["probabilities"].items() if share >= thresholds[tag]
        ]
