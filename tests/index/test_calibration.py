import numpy as np
import pytest
from sklearn import metrics

from casewise_index.familiarity import Familiarity
from casewise_index.scoring import Outcomes, scorecard
from casewise_index.screening import Screening
from casewise_index.statistics import wilson_interval
from casewise_index.targets import Classes, Number, Scores

THREE = Classes(["y"], ["common", "rare", "rarest"])


def noisy_votes(generator, counts):
    """A model that favours the common class, as most do."""
    labels = np.repeat(np.arange(3.0), counts)[:, None]
    scores = np.exp(generator.normal(size=(len(labels), 3)) + THREE.dense(labels) + [2, 0, 0])
    return labels, scores / scores.sum(1, keepdims=True)


def test_the_interval_is_the_conformal_rank_of_the_errors():
    label, errors = Number(["y"], ["y"]), np.arange(1.0, 30)[:, None]
    assert label.calibrate(errors, errors * 0, 0.9)[0] == [27]
    assert label.calibrate(errors[:9], errors[:9] * 0, 0.9)[0] == [9]
    assert label.calibrate(errors[:8], errors[:8] * 0, 0.9)[0] is None


def test_sets_cover_a_rare_class_too_and_always_hold_one_too_rare_to_calibrate():
    generator = np.random.default_rng(0)
    bounds, notices = THREE.calibrate(*noisy_votes(generator, [5000, 400, 8]), 0.9)
    labels, votes = noisy_votes(generator, [3000] * 3)
    sets = [THREE.uncertainty(vote, bounds)["set"] for vote in votes]
    covered = (
        np.array([THREE.shown(label) in found for label, found in zip(labels, sets, strict=True)])
        .reshape(3, -1)
        .mean(1)
    )
    assert covered[0] >= 0.88 and covered[1] == pytest.approx(0.9, abs=0.03) and covered[2] == 1
    assert "'rarest'" in notices[0]["message"]


def test_the_screening_threshold_reaches_its_sensitivity_and_warns_of_few_positives():
    generator = np.random.default_rng(0)
    screening, notices = Screening.calibrate("rare", 1, 0.95, *noisy_votes(generator, [500, 1000, 0]))
    assert screening.flags(noisy_votes(generator, [0, 5000, 0])[1]).mean() == pytest.approx(0.95, abs=0.02)
    assert not notices
    assert Screening.calibrate("rare", 1, 0.95, *noisy_votes(generator, [500, 12, 0]))[1][0]["code"] == "few_positives"
    assert Screening.calibrate("rare", 1, 0.95, *noisy_votes(generator, [500, 0, 0]))[0] is None


def test_one_in_twenty_ordinary_inputs_is_unfamiliar_and_so_is_one_folded_onto_a_case():
    generator = np.random.default_rng(0)
    familiarity = Familiarity.calibrate(generator.gamma(3, size=(2000, 2)))
    judged = [familiarity.judge(pair) for pair in generator.gamma(3, size=(4000, 2))]
    assert np.mean([not each["familiar"] for each in judged]) == pytest.approx(0.05, abs=0.015)
    assert np.mean([each["familiarity"] for each in judged]) == pytest.approx(0.5, abs=0.03)
    assert familiarity.judge((0, 0)) == {"familiar": True, "familiarity": 1}
    assert familiarity.judge((0, 100)) == {"familiar": False, "familiarity": 0}


def test_scores_agree_with_scikit_learn():
    labels, votes = noisy_votes(np.random.default_rng(0), [200, 60, 30])
    votes = votes.round(1)  # ties
    card = scorecard(Outcomes(np.arange(290), labels, labels[:, :0], votes), THREE, None)["label"]
    truth, said = labels[:, 0], votes.argmax(1)
    assert card["accuracy"]["value"] == pytest.approx(metrics.accuracy_score(truth, said))
    assert card["balanced_accuracy"]["value"] == pytest.approx(metrics.balanced_accuracy_score(truth, said))
    assert card["auc/rare"]["value"] == pytest.approx(metrics.roc_auc_score(truth == 1, votes[:, 1]))
    assert card["accuracy"]["interval"] == pytest.approx(wilson_interval((truth == said).sum(), 290), abs=0.01)


def test_a_perfect_score_on_few_rows_has_a_wide_interval():
    labels = np.array([[0.0], [1]] * 5)
    score = scorecard(Outcomes(np.arange(10), labels, labels[:, :0], THREE.dense(labels)), THREE, None)["label"][
        "accuracy"
    ]
    assert score["value"] == score["interval"][1] == 1
    assert 0.7 < score["interval"][0] < 0.85


def test_giving_no_explanation_scores_as_the_trivial_answer_and_one_group_still_has_an_interval():
    scores, truth = Scores(["a"], ["a"], prior=[5], tertiles=[3, 6]), np.arange(10.0)[:, None]
    outcomes = Outcomes(np.zeros(10), truth, truth, None, np.where(truth < 5, truth, np.nan))
    card = scorecard(outcomes, Number(["y"], ["y"]), scores)["explanation"]
    assert (card["mae"]["value"], card["share_given"]["value"]) == (1, 0.5)
    assert card["mae"]["interval"][0] < 0.5
