"""What the benchmarks share: the data, the store, the command line, and the tables in the docs."""

import csv
import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

from casewise.store import Shelf

ROOT = Path(__file__).parents[1]
RECIPES = ROOT / "models/recipes"
DATA = Path(os.environ.get("CASEWISE_TEST_DATA", ROOT.parent / "shared/data"))
RUNS = Path(os.environ.get("CASEWISE_RUNS", ROOT / "runs"))
STORE = RUNS / "store"
COMMAND = [sys.executable, "-m", "casewise"]
TABLES = {
    "olfaction": DATA / "olfaction/olfaction.csv",
    "olfaction-paper": DATA / "olfaction/olfaction.csv",
    "melanoma": DATA / "isic2017/lesions.csv",
    "grocery": DATA / "grocery/grocery.csv",
    "retention": DATA / "retention/retention.csv",
}


def casewise(*arguments) -> str:
    return subprocess.run([*COMMAND, *map(str, arguments)], stdout=subprocess.PIPE, text=True, check=True).stdout


def trained(name: str) -> Path:
    """A reference model's folder. It is trained only if the store lacks it: delete runs/ to start afresh."""
    if Shelf(STORE / name).current() is None:
        casewise("train", RECIPES / f"{name}.toml", "--table", TABLES[name], "--store", STORE)
    return STORE / name


def trained_in_int8() -> Path:
    """The melanoma model with `quantize = true`, in a store of its own that shares the fine-tuned backbone."""
    folder = RUNS / "int8/melanoma"
    if Shelf(folder).current() is None:
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / ".cache").exists():
            (folder / ".cache").symlink_to((trained("melanoma") / ".cache").absolute())
        recipe = variant("melanoma", folder.parent, input={"quantize": True})
        casewise("train", recipe, "--table", TABLES["melanoma"], "--store", folder.parent)
    return folder


def compared(recipe: Path, table: Path, *flags) -> dict:
    """Scores by method and setting."""
    printed = casewise("compare", recipe, "--table", table, "--store", STORE, "--json", *flags)
    return {(each["method"], each["setting"]): each["scores"] for each in json.loads(printed)["results"]}


def variant(name: str, folder: Path, **changes: dict) -> Path:
    """A reference recipe with some keys changed. None deletes a key or a section."""
    recipe = tomllib.loads((RECIPES / f"{name}.toml").read_text())
    lines = [f'name = "{name}"']
    for section in {key: None for key, value in recipe.items() if isinstance(value, dict)} | changes:
        if (changed := changes.get(section, {})) is not None:
            entries = (recipe.get(section, {}) | changed).items()
            lines += [f"[{section}]", *(f"{key} = {json.dumps(value)}" for key, value in entries if value is not None)]
    (folder / f"{name}.toml").write_text("\n".join(lines))
    return folder / f"{name}.toml"


def read_rows(path: Path) -> list[dict]:
    """With pictures' paths made absolute."""
    with path.open(newline="", encoding="utf-8") as file:
        return [row | ({"image": path.parent / row["image"]} if "image" in row else {}) for row in csv.DictReader(file)]


def write_rows(path: Path, header, rows) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerow(header)
        csv.writer(file).writerows(rows)
    return path


def publish(page: str, name: str, header: list[str], rows: list[list]) -> None:
    """Print a table, and put it between its markers in a page of the docs."""
    table = "\n".join("| " + " | ".join(map(str, row)) + " |" for row in [header, ["---"] * len(header), *rows])
    print(f"\n{name}\n{table}", flush=True)
    path = ROOT / "docs" / page
    text, found = re.subn(
        f"(<!-- {name} -->\n).*?(<!-- end -->)", lambda old: f"{old[1]}{table}\n{old[2]}", path.read_text(), flags=re.S
    )
    assert found == 1, f"{page} has no place for {name}"
    path.write_text(text)
