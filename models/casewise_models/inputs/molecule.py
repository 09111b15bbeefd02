"""Molecules: descriptors, and counts of Morgan substructures with their stereochemistry."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import Field
from rdkit import Chem
from rdkit.Chem import rdFingerprintGenerator

from casewise_index.arrays import Array
from casewise_index.errors import InputError
from casewise_models.inputs.base import Block, Input, InputOptions, Media, Reading
from casewise_models.inputs.descriptors import NAMES, descriptors
from casewise_models.inputs.structures import read_structure

BITS = 2048
QUICK_CHARACTERS = 120
_MORGAN = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=BITS, includeChirality=True)


class MoleculeOptions(InputOptions):
    columns: list[str] = Field(min_length=1, max_length=1)


class MoleculeInput(Input):
    Options = MoleculeOptions
    libraries = ("rdkit",)

    def read(self, value: Any) -> Reading:
        if not isinstance(value, str):
            raise InputError(
                "This model takes a molecule as text: a SMILES, an InChI or a molblock.", "invalid_molecule"
            )
        try:
            molecule, canonical, notices = read_structure(value, self.limits.atoms)
        except (RuntimeError, ValueError) as error:
            raise InputError(
                f"RDKit cannot read this molecule: {str(error).splitlines()[0]}.", "invalid_molecule"
            ) from None
        return Reading(molecule, {"canonical": canonical}, canonical, notices)

    def is_quick(self, value: Any) -> bool:
        return not isinstance(value, str | bytes) or len(value) <= QUICK_CHARACTERS

    def features(self, reading: Reading) -> Array:
        features = np.empty(len(NAMES) + BITS, np.float32)
        try:
            values = np.array(descriptors(reading.content))
        except (RuntimeError, ValueError, ArithmeticError, IndexError):
            raise InputError("RDKit cannot compute this molecule's descriptors.", "invalid_molecule") from None
        features[: len(NAMES)] = np.where(np.abs(values) < 1e9, values, 0)
        features[len(NAMES) :] = _MORGAN.GetCountFingerprintAsNumPy(reading.content)
        return features

    @property
    def blocks(self) -> list[Block]:
        return [Block(len(NAMES), "descriptors"), Block(BITS, "counts")]

    @property
    def feature_names(self) -> list[str]:
        return NAMES + [f"morgan_{bit}" for bit in range(BITS)]

    def probes(self) -> list[str]:
        return ["C/C=C/C(=O)O[C@@H](C)c1ccncc1", "O=CC1CC(S)C(O)C1CN(C)C(=O)CCl", "COc1ccc2c(c1)C(=O)CC2(C)C(=O)O"]

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"example": "COc1cc(C=O)ccc1O"}

    def signatures(self, features: Array) -> Array:
        return np.packbits(features[..., len(NAMES) :] > 0, axis=-1).view("<u8")

    def similarities(self, features: Array, signatures: Array) -> list[float]:
        """Tanimoto, on the Morgan bits."""
        query = self.signatures(features)
        shared, either = np.bitwise_count(signatures & query).sum(1), np.bitwise_count(signatures | query).sum(1)
        return (shared / np.maximum(either, 1)).tolist()

    def scaffold(self, reading: Reading) -> str:
        """The Bemis-Murcko scaffold. A molecule with no ring has none, and is a group of its own."""
        from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles

        return MurckoScaffoldSmiles(mol=reading.content) or reading.key

    @property
    def has_pictures(self) -> bool:
        return True

    def case_picture(self, shown: Mapping[str, Any], stored: bytes | None) -> Media:
        from rdkit.Chem.Draw import rdMolDraw2D

        canvas = rdMolDraw2D.MolDraw2DSVG(256, 192)
        canvas.drawOptions().padding = 0.08
        rdMolDraw2D.PrepareAndDrawMolecule(canvas, Chem.MolFromSmiles(shown["canonical"]))
        canvas.FinishDrawing()
        return Media(canvas.GetDrawingText().encode(), "image/svg+xml")
