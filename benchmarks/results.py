"""Regenerates the tables of docs/results.md. Name sections to run only those: `python -m benchmarks.results usps`."""

import io
import json
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

from benchmarks.common import (
    DATA,
    RECIPES,
    STORE,
    TABLES,
    casewise,
    compared,
    publish,
    read_rows,
    trained,
    trained_in_int8,
    variant,
    write_rows,
)
from casewise import Explainer, mmd_critic
from casewise.loaded import Loaded
from casewise.store import Shelf
from casewise_index.arrays import squared_distances
from casewise_index.cases import Cases
from casewise_models.inputs.base import Limits

PAGE = "results.md"
# From Codella et al. (2019): label accuracy, label MAE, explanation MAE in thirds, explanation MAE.
PAPER_OLFACTION = {
    "lasso": (0.4928, 8.6483, None, None),
    "random-forest": (0.5217, 8.9447, None, None),
    "multitask-lasso-ye": (0.4493, 11.4651, 0.5034, 3.6536),
    "multitask-lasso-e": (None, None, 0.5124, 3.3659),
    "embedding-y": (0.6087, 9.2840, 0.4516, 3.3488),
    "pairwise-y": (0.6087, 10.4720, 0.4889, 3.5969),
    "pairwise-e": (0.6087, 9.6680, 0.4760, 3.3877),
    "pairwise-ye": (0.6522, 10.0081, 0.4622, 3.4735),
}
PAPER_ISIC = {
    "baseline-y": 0.7045,
    "baseline-e": 0.6628,
    "multitask": 0.7145,
    "embedding-y": 0.6995,
    "embedding-e": 0.6978,
    "pairwise-y": 0.7179,
    "pairwise-e": 0.7329,
}
FROZEN = {"fine_tune": None, "epochs": None, "frozen_share": None}


def shown(scores, key, digits=3, interval=True):
    part, _, name = key.partition(".")
    if (score := scores.get(part, {}).get(name)) is None:
        return ""
    low, high = score["interval"]
    return f"{score['value']:.{digits}f}" + (f" ({low:.{digits}f} to {high:.{digits}f})" if interval else "")


def best(results, method, key):
    """The best over k or λ on the scored rows themselves, as the paper reports."""
    part, _, name = key.partition(".")
    values = [scores[part][name]["value"] for (each, _), scores in results.items() if each == method and part in scores]
    return f"{(min if 'mae' in name else max)(values):.3f}" if values else ""


def score_table(name, model, keys, digits=3):
    scores = json.loads(casewise("evaluate", trained(model).name, "--store", STORE, "--json"))
    rows = [
        [title, shown(scores["model"], key, digits), shown(scores["baseline"], key, digits, False)]
        for title, key in keys.items()
    ]
    publish(PAGE, name, [f"On {scores['rows']:,} test rows", "`auto` (95% interval)", "Trivial answer"], rows)


def olfaction_folds(scratch):
    table, keys = TABLES["olfaction"], ("label.mae", "explanation.mae", "label.coverage")
    flags = "--folds", "fold", "--method", "auto"
    usual = compared(RECIPES / "olfaction.toml", table, *flags)
    runs = {
        "training mean": usual["trivial", ""],
        "LASSO": usual["lasso", ""],
        "random forest": usual["random-forest", ""],
    }
    runs["**`auto`**"] = usual["auto", "tuned"]
    for seed in (1, 2):
        runs[f"`auto`, seed {seed}"] = compared(variant("olfaction", scratch, training={"seed": seed}), table, *flags)[
            "auto", "tuned"
        ]
    whole = compared(variant("olfaction", scratch, data={"validation_share": 0}), table, *flags)
    runs |= {
        "random forest, no calibration rows": whole["random-forest", ""],
        "`auto`, no calibration rows": whole["auto", "tuned"],
    }
    rows = [[name, *(shown(scores, key) for key in keys)] for name, scores in runs.items()]
    publish(
        PAGE, "olfaction-folds", ["Five folds, 407 rows", "Label MAE", "Explanation MAE", "90% intervals cover"], rows
    )


def olfaction(scratch):
    keys = {
        "Label MAE": "label.mae",
        "Explanation MAE": "explanation.mae",
        "Accuracy in thirds": "label.binned_accuracy",
    }
    score_table("olfaction-test", "olfaction", keys | {"Coverage": "label.coverage"})
    rows, explainer = (
        [row for row in read_rows(TABLES["olfaction"]) if row["split"] == "test"],
        Explainer.load(trained("olfaction")),
    )
    both = [[float(row["pleasantness"]), explainer.explain(row["smiles"]).prediction.value] for row in rows]
    accuracies = [f"{np.equal(*np.searchsorted([first, 49.68], both).T).mean():.3f}" for first in (36.66, 33.66)]
    publish(
        PAGE,
        "olfaction-thirds",
        ["First cut", "36.66, the training tertile", "33.66, as the paper prints it"],
        [["Accuracy", *accuracies]],
    )


def olfaction_paper(scratch):
    keys = "label.binned_accuracy", "label.mae", "explanation.binned_mae", "explanation.mae"
    flags = [flag for method in PAPER_OLFACTION if method.startswith(("emb", "pair")) for flag in ("--method", method)]
    arguments = RECIPES / "olfaction-paper.toml", TABLES["olfaction"], *flags
    test, folds = compared(*arguments), compared(*arguments, "--folds", "fold")
    rows = [
        [
            f"`{method}`",
            *(
                best(test, method, key) + (f" / {cell:.3f}" if cell else "")
                for key, cell in zip(keys, cells, strict=True)
            ),
            *(best(folds, method, key) for key in keys[1::2]),
        ]
        for method, cells in PAPER_OLFACTION.items()
    ]
    header = ["Ours / the paper's", "Label accuracy", "Label MAE", "Explanation MAE in thirds", "Explanation MAE"]
    publish(PAGE, "olfaction-paper", [*header, "Folds: label MAE", "Folds: explanation MAE"], rows)


def isic(scratch):
    classes = ("melanoma", "nevus", "seborrheic_keratosis")
    keys = {
        "Accuracy": "label.accuracy",
        "Balanced accuracy": "label.balanced_accuracy",
        "Melanoma AUC": "label.auc/melanoma",
    }
    keys |= {"Mean tag AUC": "explanation.auc"} | {
        f"Sensitivity, {name}": f"label.sensitivity/{name}" for name in classes
    }
    keys |= {f"Melanoma flag: {name}": f"screening.{name}" for name in ("sensitivity", "specificity", "ppv")}
    keys |= {f"Set coverage, {name}": f"label.coverage/{name}" for name in classes} | {
        "Mean set size": "label.set_size"
    }
    score_table("isic", "melanoma", keys | {"Flagged unfamiliar": "trust.unfamiliar"})


def isic_int8(scratch):
    keys, rows = ("label.accuracy", "label.auc/melanoma", "explanation.auc"), []
    for title, folder in (("float32", trained("melanoma")), ("int8", trained_in_int8())):
        scores = json.loads(casewise("evaluate", "melanoma", "--store", folder.parent, "--json"))["model"]
        rows.append([title, *(shown(scores, key, interval=False) for key in keys)])
    publish("performance.md", "quantisation", ["Backbone", "Accuracy", "Melanoma AUC", "Mean tag AUC"], rows)


def isic_unfamiliar(scratch):
    explainer = Explainer.load(trained("melanoma"))
    lesions = [row for row in read_rows(TABLES["melanoma"]) if row["split"] == "test"][::4]

    def row_for(title, rows, change=lambda picture: picture):
        answers = []
        for row in rows:
            with Image.open(row["image"]) as picture:
                change(picture).save(file := io.BytesIO(), "PNG")
            answers.append(explainer.explain(file.getvalue()))
        right = [
            answer.prediction.value == row["diagnosis"]
            for answer, row in zip(answers, rows, strict=True)
            if "diagnosis" in row
        ]
        return [
            title,
            len(rows),
            f"{np.mean([not answer.trust.familiar for answer in answers]):.3f}",
            f"{np.mean(right):.3f}" if right else "",
        ]

    rows = [
        row_for("Grocery photos, every 18th", read_rows(TABLES["grocery"])[::18]),
        row_for("Test lesions, every 4th", lesions),
    ]
    rows += [
        row_for(
            f"blurred, radius {radius} px",
            lesions,
            lambda picture, r=radius: picture.filter(ImageFilter.GaussianBlur(r)),
        )
        for radius in (2, 5)
    ]
    rows += [
        row_for(
            f"at {share:.0%} brightness", lesions, lambda picture, s=share: ImageEnhance.Brightness(picture).enhance(s)
        )
        for share in (0.5, 0.2)
    ]
    publish(PAGE, "isic-unfamiliar", ["Input", "Pictures", "Flagged unfamiliar", "Accuracy"], rows)


def isic_paper(scratch):
    results = compared(variant("melanoma", scratch, input=FROZEN, training=None), TABLES["melanoma"])
    keys = "label.accuracy", "label.auc/melanoma", "explanation.auc"
    methods = ["logistic", "random-forest", *PAPER_ISIC, "pairwise-ye", "auto"]
    rows = [
        [f"`{method}`", PAPER_ISIC.get(method, ""), *(best(results, method, key) for key in keys)] for method in methods
    ]
    publish(
        PAGE,
        "isic-paper",
        ["Frozen backbone", "The paper's accuracy", "Accuracy", "Melanoma AUC", "Mean tag AUC"],
        rows,
    )


def grocery_test_answers(folder):
    """Each test row's neighbours, from the embeddings in the bundle, which spares running the backbone again."""
    loaded = Loaded.from_shelf(Shelf(folder), None, Limits(), 1)
    evidence, test = loaded.evidence, Cases.open(loaded.folder / "test")
    return evidence, [
        evidence.hear(*query, evidence.voter.k) for query in zip(test.embeddings, test.plain, strict=True)
    ]


def grocery(scratch):
    keys = {
        "Product accuracy": "label.accuracy",
        "Variety accuracy": "explanation.accuracy",
        "Both right": "joint.accuracy",
    }
    score_table("grocery", "grocery", keys | {"Set coverage": "label.coverage", "Mean set size": "label.set_size"})
    table = read_rows(TABLES["grocery"])
    product_of, variety_of = (
        {row["variety"]: row["product"] for row in table},
        {row["id"]: row["variety"] for row in table},
    )
    evidence, hearings = grocery_test_answers(trained("grocery"))
    said = [
        (
            evidence.voter.label.decide(each.ballot.label[0]),
            evidence.voter.explanation.decide(each.ballot.explanation[0]),
        )
        for each in hearings
    ]
    assert all(product_of[variety["value"]] == product["value"] for product, variety in said), (
        "a variety contradicts its product"
    )

    by_product, generator = defaultdict(list), np.random.default_rng(0)
    for row in table:
        if row["split"] == "train":
            by_product[row["product"]].append(row["id"])
    drawn = [generator.choice(ids, 2, replace=False) for ids in by_product.values() for _ in ids]
    write_rows(
        scratch / "pairs.csv",
        ["a", "b", "judgment"],
        ([a, b, "alike" if variety_of[a] == variety_of[b] else "unlike"] for a, b in drawn),
    )
    (scratch / "store/grocery").mkdir(parents=True)
    (scratch / "store/grocery/.cache").symlink_to((STORE / "grocery/.cache").absolute())
    truth, rows = [row["variety"] for row in table if row["split"] == "test"], []
    for title, pairs in (
        ("the label alone", None),
        (f"the label and {len(drawn):,} judged pairs", {"table": "pairs.csv"}),
    ):
        casewise(
            "train",
            variant("grocery", scratch, explanation=None, pairs=pairs),
            "--table",
            TABLES["grocery"],
            "--store",
            scratch / "store",
        )
        evidence, hearings = grocery_test_answers(scratch / "store/grocery")
        right = [
            [variety_of[evidence.cases.record(row)["id"]] == wanted for row in each.found.rows[:10].tolist()]
            for each, wanted in zip(hearings, truth, strict=True)
        ]
        rows.append([title, f"{np.mean(right):.3f}"])
    publish(
        PAGE, "grocery-pairs", ["Trained on", "Share of the 10 nearest cases that have the test photo's variety"], rows
    )


def retention(scratch):
    results = compared(RECIPES / "retention.toml", TABLES["retention"], "--method", "cartesian", "--method", "auto")
    keys = "label.accuracy", "joint.accuracy", "label.coverage", "label.set_size"
    entries = [("trivial", ""), ("logistic", ""), ("random-forest", ""), ("cartesian", ""), ("auto", "tuned")]
    rows = [
        [f"`{entry[0]}`", *(shown(results[entry], key, interval=key == "joint.accuracy") for key in keys)]
        for entry in entries
    ]
    publish(
        PAGE,
        "retention",
        ["On 2,000 test rows", "Outcome right", "Outcome and reason right", "Set coverage", "Mean set size"],
        rows,
    )


def usps(scratch):
    with np.load(DATA / "usps/usps.npz") as data:
        train, test, labels, truth = 2 * data["X_train"] - 1, 2 * data["X_test"] - 1, data["y_train"], data["y_test"]
    reference, counts = json.loads((DATA / "usps/reference.json").read_text()), (110, 219, 410)

    def errors(rows):
        return np.array(
            [
                (labels[rows[:count]][squared_distances(test, train[rows[:count]]).argmin(1)] != truth).mean()
                for count in counts
            ]
        )

    rows = []
    for kernel, classes in (("global", None), ("local", labels)):
        ours = errors(mmd_critic(train, 410, 20, 0.026, classes).prototypes)
        rows.append(
            [
                f"MMD-critic, {kernel} kernel",
                *(
                    f"{error:.4f} / {reference[kernel]['error'][str(count)]:.4f}"
                    for error, count in zip(ours, counts, strict=True)
                ),
            ]
        )
    random = np.array([errors(np.random.default_rng(seed).permutation(len(train))) for seed in range(20)])
    rows.append(
        [
            "Random picks, mean ± SD of 20",
            *(f"{mean:.4f} ± {spread:.4f}" for mean, spread in zip(random.mean(0), random.std(0), strict=True)),
        ]
    )
    publish(
        PAGE, "usps", ["1-NN test error, ours / the authors' code", *(f"{count} prototypes" for count in counts)], rows
    )


def backbones(scratch):
    """A slice of the training rows against the validation rows. The test rows play no part."""
    scored, rows = (
        {"grocery": ("label.accuracy", "explanation.accuracy"), "melanoma": ("label.auc/melanoma", "explanation.auc")},
        [],
    )
    for backbone in ("microsoft/resnet-18", "microsoft/resnet-50", "facebook/dinov2-small"):
        rows.append([f"`{backbone}`"])
        for name, keys in scored.items():
            table = read_rows(TABLES[name])
            some = [row for row in table if row["split"] == "train"][::5] + [
                row | {"split": "test"} for row in table if row["split"] == "validation"
            ]
            path = write_rows(scratch / "slice.csv", some[0], (row.values() for row in some))
            recipe = variant(
                name,
                scratch,
                data={"validation_share": 0},
                input=FROZEN | {"backbone": backbone, "size": None},
                training=None,
            )
            scores = compared(recipe, path, "--method", "auto")["auto", "tuned"]
            rows[-1] += [shown(scores, key, interval=False) for key in keys]
    publish(
        PAGE,
        "backbones",
        ["Frozen, at 224 px", "Grocery: product", "Grocery: variety", "ISIC: melanoma AUC", "ISIC: mean tag AUC"],
        rows,
    )


SECTIONS = (
    olfaction_folds,
    olfaction,
    olfaction_paper,
    retention,
    usps,
    isic,
    isic_int8,
    isic_unfamiliar,
    isic_paper,
    grocery,
    backbones,
)

if __name__ == "__main__":
    by_name = {section.__name__: section for section in SECTIONS}
    for name in sys.argv[1:] or by_name:
        with tempfile.TemporaryDirectory() as folder:
            by_name[name](Path(folder))
