"""Small synthetic tables, pictures and recipes."""

import csv
import io
import json

import numpy as np
from PIL import Image, ImageDraw

MARKUP = "<img src=x onerror=alert(1)>"
AWKWARD_IDS = ["007", "a/b c", "é&x=1", "../../manifest.json", MARKUP, "=1+1"]
EXPLANATIONS = {
    "scores": {"kind": "scores", "columns": ["size", "depth"]},
    "class": {"kind": "class", "columns": ["reason"]},
    "tags": {"kind": "tags", "columns": ["tall", "red"]},
    "words": {"kind": "tags", "columns": ["words"]},
    "none": None,
}
LABELS = {"number": {"kind": "number", "column": "price"}, "class": {"kind": "class", "column": "grade"}}


def rows(count=300, seed=0, prefix="case"):
    """Features, both kinds of label, and every kind of explanation, with blanks."""
    generator = np.random.default_rng(seed)
    made = []
    for number in range(count):
        x, y = generator.normal(size=2).round(3).tolist()
        colour = str(generator.choice(["red", "green", "NA"]))
        grade = "high" if x + y > 0.8 else "low" if x + y < -0.8 else "None"
        reasons = {
            "size": round(10 * x, 2),
            "depth": round(5 + y, 2) if number % 4 else "",
            "reason": f"{grade} by {'x' if abs(x) > abs(y) else 'y'}",
            "tall": "yes" if y > 0 else "no",
            "red": int(colour == "red") if number % 4 else "",
            "words": ";".join(["tall"] * (y > 0) + ["wide"] * (x > 0)) or "none",
        }
        made.append(
            {
                "id": f"{prefix}-{number}",
                "patient": f"{prefix}-patient-{number // 3}",
                "x": x,
                "y": y if number % 23 else "",
                "colour": colour,
                "price": round(50 + 10 * (x + y) + generator.normal(), 2),
                "grade": grade,
                "note": f"note of {prefix}-{number}",
                "secret": "never shown",
            }
            | (reasons if number % 7 else dict.fromkeys(reasons, ""))
        )
    return made


def write_table(path, table, **dialect):
    with path.open("w", newline="", encoding="utf-8") as file:
        sheet = csv.DictWriter(file, list(table[0]), **dialect)
        sheet.writeheader()
        sheet.writerows(table)
    return path


def read_table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write_recipe(folder, table, name="rows", **sections):
    """A recipe for `rows`. A section given is merged over the default one, and None leaves it out."""
    defaults = {
        "data": {"table": f"{name}.csv", "id": "id"},
        "input": {"kind": "features", "columns": ["x", "y", "colour"]},
        "label": LABELS["number"],
        "explanation": EXPLANATIONS["scores"],
        "training": {"epochs": 15},
    }
    folder.mkdir(parents=True, exist_ok=True)
    write_table(folder / f"{name}.csv", table)
    lines = [f'name = "{name}"']
    for section in defaults | sections:
        if (given := sections.get(section, {})) is not None:
            entries = (defaults.get(section, {}) | given).items()
            lines += [f"[{section}]", *(f"{key} = {json.dumps(value)}" for key, value in entries if value is not None)]
    (folder / f"{name}.toml").write_text("\n".join(lines))
    return folder / f"{name}.toml"


def encoded(picture, name="PNG", **options):
    file = io.BytesIO()
    picture.save(file, name, **options)
    return file.getvalue()


def shape(number):
    """A red or blue disc or bar, with its colour and form."""
    generator = np.random.default_rng(number)
    colour, form = ("red", "blue")[number % 2], ("disc", "bar")[number // 2 % 2]
    picture = Image.fromarray(generator.integers(200, 240, (48, 64, 3), np.uint8))
    x, y = generator.integers(8, 20, 2).tolist()
    draw = ImageDraw.Draw(picture)
    if form == "disc":
        draw.ellipse((x, y, x + 26, y + 26), colour)
    else:
        draw.rectangle((x, y, x + 40, y + 6), colour)
    return picture, colour, form


def shapes_recipe(folder, count=120, name="shapes", label=None, training=None, **input_options):
    """Every photo carries a camera's metadata, which must go no further."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    exif[0x010F] = "SecretCamera"
    exif.get_ifd(0x8825)[1] = "N"
    table = []
    for number in range(count):
        picture, colour, form = shape(number)
        picture.save(folder / f"images/{number}.jpg", exif=exif, comment="SecretComment", quality=92)
        table.append({"id": f"shape-{number}", "image": f"images\\{number}.jpg", "colour": colour, "form": form})
    scratch = {"backbone": "scratch", "size": 16, "epochs": 4} if "backbone" not in input_options else {}
    return write_recipe(
        folder,
        table,
        name,
        data={"validation_share": 0.25},
        input={"kind": "image", "columns": ["image"]} | scratch | input_options,
        label={"kind": "class", "column": "colour"} | (label or {}),
        explanation={"kind": "class", "columns": ["form"]},
        training=training or {},
    )
