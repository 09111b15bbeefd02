"""ISIC 2017 and grocery."""

import io
import json
from collections import defaultdict

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

from benchmarks.common import (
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
from benchmarks.results.tables import PAGE, best, score_table, shown
from casewise import Explainer
from casewise.loaded import Loaded
from casewise.store import Shelf
from casewise_index.cases import Cases
from casewise_models.inputs.base import Limits

# Label accuracy, from Codella et al. (2019).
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
