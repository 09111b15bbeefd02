"""RDKit's quick descriptors. The slow ones (qed, BCUT2D, most fragment counts) triple the time for little gain."""

from collections.abc import Callable, Sequence
from typing import Any

from rdkit import Chem
from rdkit.Chem import rdMolDescriptors as rd
from rdkit.Chem import rdPartialCharges
from rdkit.Chem.EState import EState, EState_VSA

# fmt: off
_SINGLE = [
    "ExactMolWt", "TPSA", "LabuteASA", "FractionCSP3", "HallKierAlpha", "Kappa1", "Kappa2", "Kappa3",
    "Chi0n", "Chi0v", "Chi1n", "Chi1v", "Chi2n", "Chi2v", "Chi3v", "Chi4v",
    "NumHeavyAtoms", "NumAtoms", "NumHeteroatoms", "NumLipinskiHBA", "NumLipinskiHBD", "NumAtomStereoCenters",
    "NumRings", "NumAromaticRings", "NumSaturatedRings", "NumAliphaticRings", "NumHeterocycles",
    "NumAromaticHeterocycles", "NumAromaticCarbocycles", "NumAliphaticCarbocycles", "NumAliphaticHeterocycles",
    "NumSaturatedCarbocycles", "NumSaturatedHeterocycles", "NumBridgeheadAtoms", "NumSpiroAtoms",
]
# fmt: on
_GROUPS = {
    "carbonyl": "O=[#6]",
    "acid": "[OH]C=O",
    "ester": "O=CO[#6]",
    "aldehyde": "O=[CH]",
    "ketone": "O=[#6]([#6])[#6]",
    "amide": "NC=O",
    "alcohol": "[OH][CX4]",
    "phenol": "[OH]c",
    "ether": "[OX2]([#6])[#6]",
    "amine": "[NX3][CX4]",
    "aromatic_nitrogen": "n",
    "sulfur": "[#16]",
    "thiol": "[SH]",
    "halogen": "[F,Cl,Br,I]",
    "alkene": "C=C",
    "methyl": "[CH3]",
    "chain_carbon": "[CH2;R0]",
}
_PATTERNS = [Chem.MolFromSmarts(pattern) for pattern in _GROUPS.values()]
_FUNCTIONS = [getattr(rd, f"Calc{name}") for name in _SINGLE]


def _numbered(stem: str, count: int) -> list[str]:
    return [f"{stem}{number}" for number in range(1, count + 1)]


def _extremes(values: Sequence[float]) -> list[float]:
    sizes = [abs(value) for value in values]
    return [max(values), min(values), max(sizes), min(sizes)]


def _charges(molecule: Any) -> list[float]:
    rdPartialCharges.ComputeGasteigerCharges(molecule)
    atom = molecule.GetAtomWithIdx
    return _extremes([atom(index).GetDoubleProp("_GasteigerCharge") for index in range(molecule.GetNumAtoms())])


_EXTREMES = ["Max{}", "Min{}", "MaxAbs{}", "MinAbs{}"]
_FAMILIES: list[tuple[list[str], Callable[[Any], Sequence[float]]]] = [
    (_SINGLE, lambda molecule: [function(molecule) for function in _FUNCTIONS]),
    (list(_GROUPS), lambda molecule: [len(molecule.GetSubstructMatches(pattern)) for pattern in _PATTERNS]),
    (_numbered("PEOE_VSA", 14), rd.PEOE_VSA_),
    (_numbered("SMR_VSA", 10), rd.SMR_VSA_),
    (_numbered("SlogP_VSA", 12), rd.SlogP_VSA_),
    (["HeavyAtomLogP", "HeavyAtomMR"], lambda molecule: rd.CalcCrippenDescriptors(molecule, includeHs=False)),
    ([name.format("EStateIndex") for name in _EXTREMES], lambda molecule: _extremes(EState.EStateIndices(molecule))),
    (_numbered("EState_VSA", 11), EState_VSA.EState_VSA_),
    (_numbered("VSA_EState", 10), EState_VSA.VSA_EState_),
    ([name.format("PartialCharge") for name in _EXTREMES], _charges),
]
NAMES = [name for names, _ in _FAMILIES for name in names]


def descriptors(molecule: Any) -> list[float]:
    """In the order of NAMES. Some are NaN for elements that their method does not know."""
    values: list[float] = []
    for _, family in _FAMILIES:
        values.extend(family(molecule))
    return values
