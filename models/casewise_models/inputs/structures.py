"""Reads a SMILES, InChI or molblock into one canonical molecule, or says exactly why not."""

import re
import unicodedata
from collections import Counter, defaultdict
from typing import Any

from rdkit import Chem, RDLogger

from casewise_index.errors import InputError, Notice, quoted

RDLogger.DisableLog("rdApp.*")  # its messages quote the input, which must stay out of logs

# RDKit cannot be interrupted, so these bound its work before any slow step.
MOST_RINGS = 24
MOST_BONDS_PER_ATOM = 8
MOST_EQUAL_ROUTES = 32  # gamma-cyclodextrin has this many
CHARACTERS_PER_ATOM = 20
MOLBLOCK_CHARACTERS_PER_ATOM = 500

_COUNTS_LINE = re.compile(r"^[ \d]{6}.*V[23]000[ \t]*$", re.M)


def _refusal(message: str) -> InputError:
    return InputError(message, "invalid_molecule")


def read_structure(text: str, most_atoms: int) -> tuple[Any, str, list[Notice]]:
    """The molecule, its canonical SMILES, and what the reader should know of how it was read."""
    notices: list[Notice] = []
    is_molblock = "M  END" in text
    if len(text) > most_atoms * (MOLBLOCK_CHARACTERS_PER_ATOM if is_molblock else CHARACTERS_PER_ATOM):
        raise InputError(
            f"{len(text):,} characters is too long for a molecule of at most {most_atoms} atoms.", "too_large"
        )
    if is_molblock:
        molecule = _from_molblock(text, most_atoms)
    elif (line := _one_word(text)).startswith("InChI="):
        molecule = _from_inchi(line, most_atoms, notices)
    else:
        molecule = _from_smiles(line, most_atoms)

    canonical = Chem.MolToSmiles(molecule)
    if "*" in canonical or "~" in canonical:
        raise _refusal("This is a pattern, with a wildcard atom or bond, not one molecule.")
    if "." in canonical:
        whole, canonical = canonical, _largest_part(molecule)
        message = f"{whole} has several parts. Only the largest organic one, neutralised, was used: {canonical}."
        notices.append({"code": "largest_fragment", "message": message})
    # Read back, so that every spelling gives the same atom order and so the same sums.
    if (molecule := Chem.MolFromSmiles(canonical)) is None:
        raise _refusal("RDKit cannot write this molecule as a SMILES and read it back.")
    return molecule, canonical, notices


def _one_word(text: str) -> str:
    if not (line := text.strip()):
        raise _refusal("The molecule is empty. Give a SMILES, an InChI or a molblock.")
    if odd := re.search(r"[^!-~]", line):
        if odd[0] in " \t\r\n":
            raise _refusal(f"{quoted(line)} has white space inside it. Give one molecule, with no name after it.")
        name = unicodedata.name(odd[0], "a control character").lower()
        raise _refusal(f"Character {odd.start() + 1} is U+{ord(odd[0]):04X} ({name}), which no SMILES or InChI has.")
    return line


def _from_smiles(line: str, most_atoms: int) -> Any:
    if ">" in line.replace("->", ""):
        raise _refusal(f"{quoted(line)} is a reaction. Give one molecule.")
    molecule = Chem.MolFromSmiles(line, sanitize=False)
    if molecule is None:
        raise _refusal(f"{quoted(line)} is not a valid SMILES: {_syntax_fault(line)}.")
    _check_size(molecule, most_atoms)
    if ":" in line:
        _drop_atom_maps(molecule)
    return _sanitised(molecule)


def _syntax_fault(line: str) -> str:
    if line.count("(") != line.count(")") or line.count("[") != line.count("]"):
        return "a bracket is not closed"
    outside = re.sub(r"\[[^]]*]|Cl|Br", "C", line)
    if re.search(r"[^\W\dBCNOPSFIbcnops]", outside) or re.fullmatch(r"\d+-\d\d-\d", line):
        return "it looks like a name or an identifier, and those are not looked up"
    closures = re.findall(r"%\d\d|\d", outside)
    if unclosed := sorted(digit for digit in set(closures) if closures.count(digit) % 2):
        return f"ring {unclosed[0]} is not closed"
    return "its syntax is wrong"


def _from_inchi(line: str, most_atoms: int, notices: list[Notice]) -> Any:
    layers = line.split("/")
    # The InChI library does slow work while it reads, so the size comes from the text.
    atoms = sum(
        int(copies or 1)
        * sum(int(count or 1) for symbol, count in re.findall(r"([A-Z][a-z]?)(\d{0,9})", part) if symbol != "H")
        for copies, part in re.findall(r"(\d{0,9})([A-Z]\w*)", layers[1] if len(layers) > 1 else "")
    )
    connections = next((layer for layer in layers[2:] if layer.startswith("c")), "")
    _check_counts(atoms, len(re.findall(r"\d+", connections)) - atoms, most_atoms)
    molecule = Chem.rdinchi.InchiToMol(line, False, False)[0]
    if molecule is None:
        raise _refusal(f"{quoted(line)} is not a valid InChI.")
    _check_size(molecule, most_atoms)
    molecule = _sanitised(molecule)
    if _skeleton(Chem.rdinchi.MolToInchi(molecule, "")[0]) != _skeleton(line):
        raise _refusal(f"{quoted(line)} is incomplete or inconsistent: it does not describe the molecule it reads as.")
    if "(H" in line:
        message = "An InChI does not say where a mobile hydrogen sits, so this may be another tautomer than you meant."
        notices.append({"code": "mobile_hydrogen", "message": message})
    return molecule


def _skeleton(inchi: str) -> list[str]:
    """The formula and connections, and whether hydrogens are placed."""
    layers = re.split(r"/[fir]", inchi)[0].split("/")[1:]
    return layers[:1] + [layer if layer[0] == "c" else "h" for layer in layers[1:] if layer[:1] in {"c", "h"}]


def _from_molblock(text: str, most_atoms: int) -> Any:
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if text.count("M  END") > 1:
        raise _refusal("The text holds several molblocks. Give one molecule.")
    # A blank title line is easily stripped or doubled, and the header says nothing of the structure but "3D".
    if counts := _COUNTS_LINE.search(text):
        dimensions = "3D" if re.search(r"^.{20}3D", text[: counts.start()], re.M) else "2D"
        text = f"\n{dimensions:>22}\n\n{text[counts.start() :]}"
    # RDKit sets aside memory for as many atoms as a V3000 block declares.
    for declared in re.findall(r"(?im)^M  V30 \s*COUNTS(.*)", re.sub(r"-[ \t]*\nM  V30 ", "", text)):
        if not re.fullmatch(r"(\s+[0-9]{1,4})+(\s+REGNO=\w+)?\s*", declared):
            raise InputError(
                f"The molblock's counts are damaged, or over the limit of {most_atoms} atoms.", "too_large"
            )
    molecule = Chem.MolFromMolBlock(text.encode("ascii", "replace").decode(), sanitize=False, removeHs=False)
    if molecule is None or not molecule.GetNumAtoms():
        raise _refusal("The molblock is damaged or has no atoms.")
    _check_size(molecule, most_atoms)
    if any(part.HasQuery() for part in (*molecule.GetAtoms(), *molecule.GetBonds())):
        raise _refusal("This is a pattern, with a wildcard atom or bond, not one molecule.")
    _drop_atom_maps(molecule)
    return _sanitised(molecule)


def _drop_atom_maps(molecule: Any) -> None:
    for atom in molecule.GetAtoms():
        atom.SetAtomMapNum(0)


def _check_counts(atoms: int, rings: int, most_atoms: int) -> None:
    if atoms > most_atoms:
        raise InputError(f"The molecule has {atoms:,} heavy atoms; the limit is {most_atoms}.", "too_large")
    if rings > MOST_RINGS:
        raise InputError(f"The molecule has {rings:,} rings; the limit is {MOST_RINGS}.", "too_large")


_CROWDED = Chem.MolFromSmarts(f"[D{{{MOST_BONDS_PER_ATOM + 1}-}}]")


def _check_size(molecule: Any, most_atoms: int) -> None:
    rings = molecule.GetNumBonds() - molecule.GetNumAtoms() + len(Chem.GetMolFrags(molecule))
    _check_counts(molecule.GetNumHeavyAtoms(), rings, most_atoms)
    if molecule.GetNumAtoms() > 4 * most_atoms:
        raise InputError(f"The molecule has over {4 * most_atoms} atoms, hydrogens included.", "too_large")
    if molecule.HasSubstructMatch(_CROWDED):
        raise InputError(f"An atom has more than {MOST_BONDS_PER_ATOM} neighbours, the limit.", "too_large")
    if rings > 4 and _equal_routes(molecule) > MOST_EQUAL_ROUTES:
        raise InputError(
            "The molecule's rings are too interlocked: it is a cage, or a large ring of rings.", "too_large"
        )


def _equal_routes(molecule: Any) -> int:
    """The most shortest routes between two atoms along ring bonds.

    RDKit lists every way round a ring of rings, and a dozen of them take it a minute.
    """
    molecule = Chem.Mol(molecule)
    Chem.FastFindRings(molecule)
    beside = defaultdict(list)
    for bond in molecule.GetBonds():
        if bond.IsInRing():
            beside[bond.GetBeginAtomIdx()].append(bond.GetEndAtomIdx())
            beside[bond.GetEndAtomIdx()].append(bond.GetBeginAtomIdx())
    most = 1
    for start in beside:
        seen, routes = {start}, Counter([start])
        while routes:
            further: Counter[int] = Counter()
            for atom, count in routes.items():
                further.update({other: count for other in beside[atom] if other not in seen})
            seen.update(routes := further)
            most = max(most, max(routes.values(), default=1))
    return most


def _sanitised(molecule: Any) -> Any:
    try:
        Chem.SanitizeMol(molecule)
        Chem.SetBondStereoFromDirections(molecule)
        if molecule.GetNumAtoms() > molecule.GetNumHeavyAtoms():
            molecule = Chem.RemoveHs(molecule)
        Chem.AssignStereochemistry(molecule, cleanIt=True, force=True)
    except (ValueError, RuntimeError) as error:
        raise _refusal(f"The molecule is chemically impossible: {str(error).splitlines()[0]}.") from None
    return molecule


def _largest_part(molecule: Any) -> str:
    from rdkit.Chem.MolStandardize.rdMolStandardize import Uncharger

    def rank(part: Any) -> tuple[bool, int, str]:
        return (
            any(atom.GetAtomicNum() == 6 for atom in part.GetAtoms()),
            part.GetNumHeavyAtoms(),
            Chem.MolToSmiles(part),
        )

    return Chem.MolToSmiles(Uncharger().uncharge(max(Chem.GetMolFrags(molecule, asMols=True), key=rank)))
