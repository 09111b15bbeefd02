"""What some tests need and a checkout may lack. They skip without it, except in CI."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
RECIPES = ROOT / "models/recipes"
DATA = Path(os.environ.get("CASEWISE_TEST_DATA", ROOT.parent / "shared/data"))


def need(present, what):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def public_data(name):
    need((DATA / name).exists(), f"the public data set {name}, under CASEWISE_TEST_DATA")
    return DATA / name


def pretrained(name):
    from huggingface_hub import hf_hub_download

    try:
        files = [
            hf_hub_download(name, file) for file in ("config.json", "preprocessor_config.json", "model.safetensors")
        ]
        return Path(files[0]).parent
    except Exception as error:
        return need(False, f"the model {name} from Hugging Face ({type(error).__name__})")
