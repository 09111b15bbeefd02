import json

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from rdkit import Chem

from casewise import DataError
from casewise.tables import open_table
from casewise_index.cells import parse_number

HEADER = ["smiles", "id", "note", "dose"]
ROWS = [["NO", "007", "NA", "1.5"], ["N#N", "8", "crème, brûlée", "1.25"], ["CCO", "9", "None", "70.2"]]
CLEAN = 'smiles,id,note,dose\nNO,007,NA,1.5\nN#N,8,"crème, brûlée",1.25\nCCO,9,None,70.2\n'
EUROPEAN = "smiles;id;note;dose\nNO;007;NA;1,5\nN#N;8;crème, brûlée;1,250\nCCO;9;None;70,2\n"
TEXTS = {
    "clean": CLEAN.encode(),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-le"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "CR": CLEAN.replace("\n", "\r").encode(),
    "semicolons and decimal commas": EUROPEAN.encode(),
    "a separator hint": f"sep=;\n{EUROPEAN}".encode(),
    "tabs": "\n".join(map("\t".join, [HEADER, *ROWS])).encode(),
    "a title": f"Panel results, March\n\n{CLEAN}".encode(),
    "a padded title": f"Panel results,,,\n,,,\n{CLEAN}".encode(),
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n").encode(),
    "a repeated header": CLEAN.replace("CCO", "smiles,id,note,dose\nCCO").encode(),
    "untidy names": CLEAN.replace("smiles,id", "SMILES , Id").encode(),
    "a stray NUL": CLEAN.replace("None", "None\0").encode(),
    "trailing separators": CLEAN.replace("\n", ",\n").encode(),
    "JSON Lines": "\n".join(
        json.dumps(dict(zip(HEADER, [*row[:3], float(row[3])], strict=True))) for row in ROWS
    ).encode(),
}


def assert_reads_as_clean(path, wanted):
    table = open_table(path, wanted)
    rows = [[row.cells[place] for place in table.positions(HEADER).values()] for row in table.rows()]
    assert [row[:3] for row in rows] == [row[:3] for row in ROWS]
    assert [parse_number(row[3], table.source.decimal) for row in rows] == [1.5, 1.25, 70.2]


@pytest.mark.parametrize("wanted", [HEADER, []], ids=["recipe", "guessing"])
@pytest.mark.parametrize("name", TEXTS)
def test_text_tables_read_as_the_clean_file(tmp_path, name, wanted):
    (tmp_path / "table.csv").write_bytes(TEXTS[name])
    assert_reads_as_clean(tmp_path / "table.csv", wanted)


def test_a_spreadsheet_with_a_cover_sheet_and_a_title(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("data")
    for row in [["Results"], [], HEADER, *([s, i if i == "007" else int(i), n, float(d)] for s, i, n, d in ROWS)]:
        sheet.append(row)
    book.save(tmp_path / "table.xlsx")
    assert_reads_as_clean(tmp_path / "table.xlsx", HEADER)


def test_parquet_with_single_precision(tmp_path):
    columns = dict(zip(HEADER, zip(*ROWS, strict=True), strict=True))
    columns["dose"] = pyarrow.array(map(float, columns["dose"]), pyarrow.float32())
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "table.parquet")
    assert_reads_as_clean(tmp_path / "table.parquet", HEADER)


def test_an_sdf_gives_its_structure_as_the_input_column(tmp_path):
    with Chem.SDWriter(tmp_path / "table.sdf") as writer:
        for smiles, case, _, dose in ROWS:
            molecule = Chem.MolFromSmiles(smiles)
            molecule.SetProp("id", case)
            molecule.SetProp("dose", dose)
            writer.write(molecule)
    table = open_table(tmp_path / "table.sdf", ["smiles"])
    rows = [[row.cells[place] for place in table.positions(["smiles", "id", "dose"]).values()] for row in table.rows()]
    assert [[Chem.MolToSmiles(Chem.MolFromMolBlock(block)), *rest] for block, *rest in rows] == [
        [s, i, d] for s, i, _, d in ROWS
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not a table"),
        (b"PK\x03\x04 cut short", "spreadsheet"),
        (b"PAR1 cut short", "Parquet"),
        (b'a,b\n1,"open\n2,x\n', "row 2: a quote"),
        (b"smile,b\nC,1\n", "no column 'smiles'. Did you mean 'smile'"),
        (b"smiles,smiles\nC,N\n", "2 columns named"),
    ],
)
def test_an_unusable_table_is_refused_with_its_cause(tmp_path, content, cause):
    (tmp_path / "table.csv").write_bytes(content)
    with pytest.raises(DataError, match=cause):
        open_table(tmp_path / "table.csv").position("smiles")


def test_a_row_with_too_many_or_too_few_cells_is_a_fault_of_that_row(tmp_path):
    (tmp_path / "table.csv").write_text("a,b,c\n1,2,3\n1,2,5,3\n1,3\n4,5,6\n")
    assert [(row.line, bool(row.fault)) for row in open_table(tmp_path / "table.csv").rows()] == [
        (2, False),
        (3, True),
        (4, True),
        (5, False),
    ]


def test_only_the_wanted_text_columns_and_the_recipe_settle_the_decimal_mark(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("x;version\n1,234;2.1\n5,678;2.1\n")
    assert (open_table(path, ["x"]).source.decimal, open_table(path, ["x"], ",").source.decimal) == ("", ",")
    with pytest.raises(DataError, match="uses the other"):
        open_table(path, ["version"], ",")
    path.write_text('{"x": 1.234}')
    assert parse_number("1.234", open_table(path, ["x"], ",").source.decimal) == 1.234


def test_spreadsheet_cells_with_no_value_are_reported(tmp_path):
    book = openpyxl.Workbook()
    for row in (["x", "y"], [1, "#DIV/0!"], ["=1+1", 2]):
        book.active.append(row)
    book.save(tmp_path / "table.xlsx")
    assert open_table(tmp_path / "table.xlsx").notices[0]["message"].endswith("B2, A3")
