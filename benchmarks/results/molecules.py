"""Olfaction."""

import numpy as np

from benchmarks.common import (
    RECIPES,
    TABLES,
    compared,
    publish,
    read_rows,
    trained,
    variant,
)
from benchmarks.results.tables import PAGE, best, score_table, shown
from casewise import Explainer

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
