import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rdkit import Chem, DataStructs
from rdkit.Chem import AllChem, rdFingerprintGenerator

from casewise import InputError
from casewise_models.inputs.base import InputSpec

READER = InputSpec("molecule", {"columns": ["smiles"]}).open()
ETHANOL = Chem.MolToMolBlock(Chem.MolFromSmiles("CCO"))
STEREO = "C/C=C/C(=O)O[C@@H](C)c1ccncc1"
FULLERENE = "C12=C3C4=C5C6=C1C7=C8C9=C1C%10=C%11C(=C29)C3=C2C3=C4C4=C5C5=C9C6=C7C6=C7C8=C1C1=C8C%10=C%10C%11=C2C2=C3C3=C4C4=C5C5=C%11C%12=C(C6=C95)C7=C1C1=C%12C5=C%11C4=C3C3=C5C(=C81)C%10=C23"  # noqa: E501


def features(text):
    return READER.features(READER.read(text))


def ring_of_rings(count):
    return "c98ccc(cc9)" + "c1ccc(cc1)" * (count - 2) + "c1ccc8cc1"


def in_three_dimensions(smiles):
    molecule = Chem.AddHs(Chem.MolFromSmiles(smiles))
    AllChem.EmbedMolecule(molecule, randomSeed=0)
    return Chem.MolToMolBlock(molecule)


@pytest.mark.parametrize(
    ("spelling", "plain"),
    [
        *(
            (text, "CCO")
            for text in (
                "OCC",
                "C(O)C",
                "[H]OCC",
                " CCO\n",
                "InChI=1S/C2H6O/c1-2-3/h3H,2H2,1H3",
                "[CH3:1][CH2:2][OH:3]",
            )
        ),
        *((text, "CCO") for text in (ETHANOL, ETHANOL.replace("\n", "\r\n"), ETHANOL.strip(), ETHANOL + "$$$$\n")),
        ("C1=CC=CC=C1O", "c1ccccc1O"),
        ("[CH3:1][C@H]([CH3:2])O", "CC(C)O"),
        (Chem.MolToMolBlock(Chem.MolFromSmiles(STEREO)), STEREO),
        (Chem.MolToV3KMolBlock(Chem.MolFromSmiles(STEREO)), STEREO),
        (in_three_dimensions(STEREO), STEREO),
        (Chem.MolToInchi(Chem.MolFromSmiles(STEREO)), STEREO),
        ("[H]/C(C)=C(/[H])C", "C/C=C/C"),
    ],
)
def test_every_spelling_gives_the_same_features(spelling, plain):
    assert READER.read(spelling).shown == {"canonical": Chem.CanonSmiles(plain)}
    assert np.array_equal(features(spelling), features(plain))


def test_an_inchi_that_may_move_a_hydrogen_says_so():
    reading = READER.read("InChI=1S/C6H11NO/c8-6-4-2-1-3-5-7-6/h1-5H2,(H,7,8)")
    assert [notice["code"] for notice in reading.warnings] == ["mobile_hydrogen"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("CC O", "white space"),
        ("CCO ethanol", "white space"),
        ("CCO\nCCN", "white space"),
        ("CC\u200bO", "zero width space"),
        ("CC\0O", "U\\+0000"),
        ("", "empty"),
        ("C1CC", "ring 1 is not closed"),
        ("CC(C", "bracket"),
        ("vanillin", "name"),
        ("121-33-5", "identifier"),
        ("C(C)(C)(C)(C)C", "valence"),
        ("c1cccc1", "kekulize"),
        ("CCO>>CC=O", "reaction"),
        ("*C", "wildcard"),
        ("InChI=1S/C2H6O", "InChI"),
        ("InChI=nonsense", "InChI"),
        (ETHANOL + ETHANOL, "several"),
        (ETHANOL[:150] + "M  END", "damaged"),
        ("C" * 10_000, "too long"),
        ("C" * 201, "201 heavy atoms"),
        ("InChI=1S/C900H1802/c1-2", "900 heavy atoms"),
        (FULLERENE, "31 rings"),
        (Chem.MolToV3KMolBlock(Chem.MolFromSmiles("C")).replace("COUNTS 1", "counts -\nM  V30 10000000"), "counts"),
        (ring_of_rings(12), "ring of rings"),
        (ring_of_rings(22), "ring of rings"),
        ("[Fe]" + "(C)" * 30, "neighbours"),
        (5, "as text"),
    ],
)
def test_what_is_not_one_molecule_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        READER.read(text)


@pytest.mark.parametrize(
    ("text", "used"),
    [("CC(=O)[O-].[Na+]", "CC(=O)O"), ("CCO.CCN", "CCO"), ("CCN.CCO", "CCO"), ("CN.OS(=O)(=O)O", "CN")],
)
def test_a_salt_or_mixture_is_its_largest_organic_part_and_says_so(text, used):
    reading = READER.read(text)
    assert reading.shown["canonical"] == used
    assert used in reading.warnings[0]["message"]


@pytest.mark.parametrize(
    "text", ["[Na+]", "[H][H]", "[U]", "NO", "N#N", "C[Hg]C", "[2H]O[2H]", "C" * 200, ring_of_rings(8)]
)
def test_odd_molecules_have_finite_features(text):
    assert np.isfinite(features(text)).all()


@pytest.mark.parametrize(
    "pair", [("CC(C)=CCC/C(C)=C/CO", "CC(C)=CCC/C(C)=C\\CO"), ("C[C@H](N)C(=O)O", "C[C@@H](N)C(=O)O")]
)
def test_stereoisomers_differ(pair):
    assert not np.array_equal(*map(features, pair))


def test_similarity_is_rdkits_tanimoto():
    pair = "COc1cc(C=O)ccc1O", "CCOc1cc(C=O)ccc1O"
    morgan = rdFingerprintGenerator.GetMorganGenerator(radius=2, includeChirality=True)
    expected = DataStructs.TanimotoSimilarity(*(morgan.GetFingerprint(Chem.MolFromSmiles(text)) for text in pair))
    assert READER.similarities(features(pair[0]), READER.signatures(features(pair[1])[None])) == pytest.approx(
        [expected]
    )


@given(st.text("CNOScn()[]=#12@/\\+-H.:%", max_size=14) | st.text(max_size=8).map("InChI=1S/".__add__))
def test_any_text_is_read_or_refused(text):
    try:
        assert np.isfinite(features(text)).all()
    except InputError as error:
        assert error.code in {"invalid_molecule", "too_large"}
