"""Builds the DREAM olfaction table (Keller et al., Science 355:820, 2017) from its public files."""

import csv
import hashlib
import io
import math
import statistics
from collections import defaultdict
from collections.abc import Iterator
from importlib import resources
from pathlib import Path

import httpx

from casewise_index.errors import DataError
from casewise_models.files import write_whole
from casewise_models.progress import say

_DREAM = "https://raw.githubusercontent.com/dream-olfaction/olfaction-prediction/fb47cb343cdfd5cd8b06b33161dfa8b82c0319c6/data"
_PYRFUME = "https://raw.githubusercontent.com/pyrfume/pyrfume-data/8054ea98ed675005ec10e67359902f500e4911b0/molecules"
FILES = {
    "TrainSet.txt": (_DREAM, "ae43841013a9c5ecb3975953b85e5965663d416d2445178e86ad577d907575a0"),
    "LBs1.txt": (_DREAM, "419a70fdd9b42a475fb210fa68e335eaadc73dce999574a10dfa62633e294042"),
    "TestSet.txt": (_DREAM, "1471bc68d410ea9452630162e623e91d537e030ac0d25ede81e6574e5609dce2"),
    "molecules.csv": (_PYRFUME, "37b6bfac246f966e20e3acc98d2d1ed3098b0d22f6ca07061060fb6fb32ce958"),
}
_RENAMED = {"VALENCE/PLEASANTNESS": "pleasantness", "INTENSITY/STRENGTH": "intensity", "AMMONIA/URINOUS": "ammonia"}
_FIRST_RATING = 6

Rating = tuple[str, str, str]  # a molecule's PubChem id, a descriptor, and one person's value


def build_olfaction(out: Path, source: str | None = None) -> Path:
    """Write the table and its recipe, and return the recipe's path."""
    texts = {name: _fetched(name, source) for name in FILES}
    molecules = {row["CID"]: row for row in csv.DictReader(io.StringIO(texts["molecules.csv"]))}
    splits = {
        "train": _wide(texts["TrainSet.txt"]),
        "validation": ((cid, descriptor, value) for cid, _, descriptor, value in _rows(texts["LBs1.txt"])[1:]),
        "test": _wide(texts["TestSet.txt"]),
    }
    descriptors = _rows(texts["TestSet.txt"])[0][_FIRST_RATING:]
    table = io.StringIO()
    sheet = csv.writer(table)
    sheet.writerow(["cid", "name", "smiles", "split", *(_RENAMED.get(name, name.lower()) for name in descriptors)])
    for split, ratings in splits.items():
        by_molecule: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for cid, descriptor, value in ratings:
            if value and not math.isnan(float(value)):
                by_molecule[cid][descriptor.strip()].append(float(value))
        for cid in sorted(by_molecule, key=int):
            means = [round(statistics.fmean(by_molecule[cid][name]), 4) for name in descriptors]
            sheet.writerow([cid, molecules[cid]["name"], molecules[cid]["IsomericSMILES"], split, *means])

    files = {"olfaction.csv": table.getvalue().encode(), "olfaction.toml": _recipe()}
    if changed := [
        name for name, content in files.items() if (out / name).exists() and (out / name).read_bytes() != content
    ]:
        raise DataError(f"{out / changed[0]} already exists and differs. Move it, or choose another folder.")
    for name, content in files.items():
        write_whole(out / name, content)
    return out / "olfaction.toml"


def _recipe() -> bytes:
    packaged = resources.files("casewise") / "olfaction.toml"
    # A wheel carries a copy; in a checkout the recipe is read where it lives.
    return (
        packaged if packaged.is_file() else Path(__file__).parents[2] / "models/recipes/olfaction.toml"
    ).read_bytes()


def _rows(text: str) -> list[list[str]]:
    return [[cell.strip() for cell in row] for row in csv.reader(text.splitlines(), delimiter="\t") if row]


def _wide(text: str) -> Iterator[Rating]:
    header, *rows = _rows(text)
    for row in rows:
        if row[header.index("Intensity")] == "high":  # the higher of a molecule's two concentrations
            yield from (
                (row[0], name, value) for name, value in zip(header[_FIRST_RATING:], row[_FIRST_RATING:], strict=False)
            )


def _fetched(name: str, source: str | None) -> str:
    home, expected = FILES[name]
    place = f"{(source or home).rstrip('/')}/{name}"
    say(f"Reading {place}")
    try:
        if place.startswith(("http://", "https://")):
            content = httpx.get(place, follow_redirects=True, timeout=60).raise_for_status().content
        else:
            content = Path(place).read_bytes()
    except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
        reason = str(error).partition("\n")[0]
        raise DataError(f"{place} cannot be read ({reason}). With a copy of the four files, pass --source.") from None
    if (found := hashlib.sha256(content).hexdigest()) != expected:
        raise DataError(f"{place} is not the published file: its SHA-256 is {found}, not {expected}.")
    return content.decode("utf-8", "replace")
