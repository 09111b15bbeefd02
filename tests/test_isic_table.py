import subprocess
import sys

from PIL import Image

from tests.support.making import read_table
from tests.support.needs import ROOT


def test_the_official_layout_becomes_the_recipes_table(tmp_path):
    for number, (part, truth) in enumerate(
        {"Training": "1.0,0.0", "Validation": "0.0,1.0", "Test_v2": "0.0,0.0"}.items()
    ):
        (tmp_path / f"ISIC-2017_{part}_Part3_GroundTruth.csv").write_text(
            f"image_id,melanoma,seborrheic_keratosis\nISIC_{number},{truth}\n"
        )
        (tmp_path / f"ISIC-2017_{part}_Data").mkdir()
        (tmp_path / f"ISIC-2017_{part}_Data/ISIC_{number}.jpg").touch()
    for sign, shade in (("streaks", 255), ("globules", 0)):
        Image.new("L", (4, 4), shade).save(tmp_path / f"ISIC_0_attribute_{sign}.png")
    subprocess.run([sys.executable, ROOT / "scripts/isic_table.py", tmp_path], check=True)
    rows = read_table(tmp_path / "lesions.csv")
    assert [(row["split"], row["diagnosis"], row["streaks"], row["globules"]) for row in rows] == [
        ("train", "melanoma", "1", "0"),
        ("validation", "seborrheic_keratosis", "", ""),
        ("test", "nevus", "", ""),
    ]
    assert all((tmp_path / row["image"]).exists() for row in rows)
