"""Regenerates the tables of docs/results.md. Name sections to run only those: `python -m benchmarks.results usps`."""

import sys
import tempfile
from pathlib import Path

from benchmarks.results.features import retention, usps
from benchmarks.results.molecules import olfaction, olfaction_folds, olfaction_paper
from benchmarks.results.pictures import backbones, grocery, isic, isic_int8, isic_paper, isic_unfamiliar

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
