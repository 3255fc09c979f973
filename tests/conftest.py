import os
from pathlib import Path

import pytest
from filelock import FileLock
from huggingface_hub.constants import HF_HOME
from hypothesis import settings

from conn_mask_rcnn.cli import main
from conn_mask_rcnn.datasets.scenes import write_scenes
from conn_mask_rcnn.registries import config_adders

# Tiny models gain nothing from threads, and xdist's workers would fight over the cores.
os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--trained-models",
        metavar="FOLDER",
        help="keep the models of the `trained` fixture here, and use those that are here already",
    )


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """A temporary folder that all of xdist's workers see."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session", autouse=True)
def private_cache(shared_folder):
    """Keeps ONNX exports out of the user's cache. Downloads from the hub are still reused."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", HF_HOME)
        patch.setenv("XDG_CACHE_HOME", str(shared_folder / "cache"))
        yield


@pytest.fixture(autouse=True)
def without_imported_keys():
    """The keys that `--import` adds would otherwise reach the configs of later tests."""
    yield
    config_adders.clear()


@pytest.fixture(scope="session")
def real_data():
    """Samples of the research datasets, which are kept beside the checkout and not in it."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real samples are not on this machine")
    return folder


@pytest.fixture(scope="session")
def scene_folder(tmp_path_factory):
    """Generated images/ and masks/, and under datasets/ their conversion, named `scenes`."""
    folder = tmp_path_factory.mktemp("scenes")
    write_scenes(folder, 24, size=64)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DETECTRON2_DATASETS", str(folder / "datasets"))
        folders = [str(folder / "images"), str(folder / "masks")]
        split = ["--split", "0.5", "0.25", "0.25"]
        assert main(["convert", "instances", *folders, "--name", "scenes", *split]) == 0
    return folder


@pytest.fixture
def scenes(scene_folder, monkeypatch):
    """Makes scenes_train, scenes_val and scenes_test known."""
    monkeypatch.setenv("DETECTRON2_DATASETS", str(scene_folder / "datasets"))
    return scene_folder


@pytest.fixture
def trained(scenes, shared_folder, pytestconfig):
    """Gives the final weights of a model in `tiny.RECIPES`, which has learnt scenes_train.

    Each is trained once for the whole suite, so tests must leave its folder as it is.
    """
    models = pytestconfig.invocation_params.dir / (
        pytestconfig.getoption("trained_models") or shared_folder
    )

    def weights_of(kind):
        if kind == "rcnn":
            import detectron2  # noqa: F401 (nothing else can open its weights)

        folder = models / f"trained_{kind}"
        with FileLock(f"{folder}.lock"):
            if not (folder / "results.json").exists():
                from conn_mask_rcnn.training.run import train
                from tests.tiny import recipe_config

                train(recipe_config(kind, folder), overwrite=True)
        return folder / "model_final.safetensors"

    return weights_of
