"""The two built-in examples, which need no download."""

import csv
import shlex
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

from casewise.cli.display import show_published
from casewise.job.train import train
from casewise.recipe import load_recipe
from casewise.store import Shelf
from casewise.workers import LocalWorkers
from casewise_models.progress import say

HERE = Path(__file__).parent
DIGITS = 800


def train_demo(store: Path, scratch: Path) -> None:
    """Trains the examples that the store lacks."""
    for name, table in {"odorants": None, "digits": _write_digits(scratch)}.items():
        if Shelf(store / name).current() is None:
            say(f"\nTraining {name}")
            show_published(train(load_recipe(HERE / f"{name}.toml", table), store, LocalWorkers()))


def curl_lines(url: str, scratch: Path) -> str:
    return (
        f"\nOpen {url}/ in a browser, or try:\n\n"
        f"""curl -s {url}/v1/models/odorants/explain -d '{{"input": "CCCCOC(=O)CC"}}'\n"""
        f"curl -s {url}/v1/models/digits/explain -F {shlex.quote(f'file=@{scratch}/digit.png')}\n"
    )


def _write_digits(folder: Path) -> Path:
    """Handwritten digits that ship with scikit-learn, as PNG files; and one more to ask about."""
    digits = load_digits()

    def save(row: int, name: str) -> str:
        ink = Image.fromarray((255 - digits.images[row] * 255 / 16).astype(np.uint8))
        ink.resize((64, 64), Image.Resampling.BICUBIC).save(folder / name)
        return name

    with (folder / "digits.csv").open("w", newline="") as file:
        sheet = csv.writer(file)
        sheet.writerow(["id", "image", "parity", "digit"])
        for row, digit in enumerate(digits.target[:DIGITS]):
            sheet.writerow([f"sample-{row}", save(row, f"{row}.png"), "odd" if digit % 2 else "even", digit])
    save(DIGITS, "digit.png")
    return folder / "digits.csv"
