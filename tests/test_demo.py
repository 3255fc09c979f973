from huggingface_hub import constants as hub
from PIL import Image

from conn_mask_rcnn.datasets.loading import list_datasets
from conn_mask_rcnn.demo import MODELS, run_demo
from tests.tiny import scores_of


def test_it_runs_without_the_hub_and_then_again_with_it(scenes, tmp_path, monkeypatch, capsys):
    output, short = tmp_path / "demo", ["SOLVER.MAX_ITER", "2"]
    with monkeypatch.context() as offline:
        offline.setattr(hub, "HF_HUB_OFFLINE", True)
        offline.setattr(hub, "HF_HUB_CACHE", str(tmp_path / "no downloads"))
        run_demo(output, short)
    assert "Skipped, as the zoo cannot be loaded: cannot download" in capsys.readouterr().out
    assert [path.name for path in output.glob("*.png")] == ["predictions.png"]
    first = [scores_of(output / name, "demo_test") for name in MODELS.values()]

    run_demo(output, short)
    assert [scores_of(output / name, "demo_test") for name in MODELS.values()] == first
    with Image.open(output / "zoo.png") as picture:
        assert picture.width > 2 * picture.height > 1000
    assert "demo_train" not in list_datasets() and "scenes_train" in list_datasets()
