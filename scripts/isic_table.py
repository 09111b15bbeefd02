"""Writes lesions.csv for the melanoma recipe from a folder of unzipped ISIC downloads. See docs/melanoma.md."""

import csv
import sys
from pathlib import Path

from PIL import Image

SPLITS = {"Training": "train", "Validation": "validation", "Test_v2": "test"}
SIGNS = ["pigment_network", "negative_network", "streaks", "milia_like_cyst", "globules"]


def lesions(folder: Path) -> list[list[object]]:
    files = {path.name: path for path in folder.rglob("ISIC*")}

    def found(name: str) -> Path:
        if name not in files:
            sys.exit(f"{name} is not under {folder}. Download and unzip it there.")
        return files[name]

    def has_sign(lesion: str, sign: str) -> int | str:
        """Blank where the 2018 challenge has no mask, since that is unknown, not absent."""
        if (path := files.get(f"{lesion}_attribute_{sign}.png")) is None:
            return ""
        with Image.open(path) as mask:
            return int(mask.convert("L").getbbox() is not None)

    rows: list[list[object]] = []
    for part, split in SPLITS.items():
        with found(f"ISIC-2017_{part}_Part3_GroundTruth.csv").open(newline="") as file:
            for truth in csv.DictReader(file):
                lesion = truth["image_id"]
                diagnosis = next((name for name in ("melanoma", "seborrheic_keratosis") if float(truth[name])), "nevus")
                picture = found(f"{lesion}.jpg").relative_to(folder).as_posix()
                rows.append([lesion, picture, split, diagnosis, *(has_sign(lesion, sign) for sign in SIGNS)])
    return rows


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("Usage: python scripts/isic_table.py FOLDER")
    table = Path(sys.argv[1], "lesions.csv")
    found_rows = lesions(table.parent)
    with table.open("w", newline="") as out:
        csv.writer(out).writerows([["id", "image", "split", "diagnosis", *SIGNS], *found_rows])
    print(f"Wrote {len(found_rows):,} lesions to {table}")
