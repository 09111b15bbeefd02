import shutil

import pytest
from filelock import FileLock
from hypothesis import settings

from tests.support import making

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def trained(tmp_path_factory, worker_id):
    """A folder with the recipes and the store of a small real model for each kind of input, trained once."""
    from casewise.demo import HERE
    from tests.support.running import cli

    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "trained"
    with FileLock(f"{folder}.lock"):
        if not (folder / "done").exists():
            table = [
                row | {"split": "test" if number >= 255 else "validation" if number >= 210 else "train"}
                for number, row in enumerate(making.rows())
            ]
            for row, name in zip(table[1:], making.AWKWARD_IDS, strict=False):
                row |= {"id": name, "note": f"[bold]{name}\x1b[31m"}
            recipes = [
                making.write_recipe(folder, table, data={"split": "split", "group": "patient", "show": ["note"]}),
                making.shapes_recipe(folder, label={"positive": "red", "sensitivity": 0.9}),
                HERE / "odorants.toml",
            ]
            for recipe in recipes:
                cli("train", recipe, "--store", folder / "store")
            (folder / "done").touch()
    return folder


@pytest.fixture(scope="session")
def store(trained):
    """Shared, so never changed."""
    return trained / "store"


@pytest.fixture
def own_store(store, tmp_path):
    """A copy of the features model, to change."""
    shutil.copytree(store / "rows", tmp_path / "store/rows")
    return tmp_path / "store"


@pytest.fixture(scope="session")
def server(store):
    from tests.support.running import serving

    with serving(store) as started:
        yield started


@pytest.fixture(scope="session")
def keyed_server(store):
    from tests.support.running import serving

    with serving(store, "--answer-keys", "answers-only", env={"CASEWISE_API_KEYS": "old-key, new-key"}) as started:
        yield started
