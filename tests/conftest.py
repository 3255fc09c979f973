from pathlib import Path

import pytest
from hypothesis import settings

from conn_mask_rcnn.cli import main
from conn_mask_rcnn.data.scenes import write_scenes

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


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
