import pytest

from conn_mask_rcnn.checkpoints.run_folder import RunFolder
from conn_mask_rcnn.errors import UserError


@pytest.mark.parametrize("name", ["model_final.pth", "model_best.safetensors", "last_checkpoint"])
def test_a_folder_with_any_runs_results_is_not_taken_unasked(tmp_path, name):
    (tmp_path / name).touch()
    claim = RunFolder(tmp_path).claim(resume=False, overwrite=False)
    with pytest.raises(UserError, match=f"{name}.*--overwrite"), claim:
        pass


def test_two_trainings_cannot_share_a_folder_even_with_overwrite(tmp_path):
    first, second = (RunFolder(tmp_path).claim(resume=False, overwrite=True) for _ in range(2))
    with first, pytest.raises(UserError, match="running"), second:
        pass


def test_resuming_does_not_retrain_over_final_weights_whose_checkpoints_are_gone(tmp_path):
    folder = RunFolder(tmp_path)
    folder.final_weights.touch()
    with pytest.raises(UserError, match="finished"), folder.claim(resume=True, overwrite=False):
        pass


def test_the_last_two_checkpoints_are_kept(tmp_path):
    folder = RunFolder(tmp_path)
    folder.best_weights.touch()
    for step in (9, 19, 29, 109):
        folder.reserve(folder.checkpoint_path(step))
        folder.checkpoint_path(step).touch()
        folder.mark_last(folder.checkpoint_path(step))
    kept = {folder.checkpoint_path(29), folder.last_checkpoint(), folder.best_weights}
    assert set(tmp_path.glob("model_*")) == kept
    assert folder.last_checkpoint().name == "model_0000109.safetensors"


def test_metrics_of_steps_that_will_run_again_and_a_cut_line_are_dropped(tmp_path):
    folder = RunFolder(tmp_path)
    folder.metrics.write_text('{"iteration": 4}\n{"iteration": 5}\n{"itera')
    folder.forget_from(5)
    assert folder.metrics.read_text() == '{"iteration": 4}\n'


@pytest.mark.parametrize(
    "name", ["model_final.safetensors", "results.json", "metrics.json", "inference/set/map/a.png"]
)
def test_what_a_run_wrote_is_the_users_once_it_is_edited(tmp_path, name):
    folder, path = RunFolder(tmp_path), tmp_path / name
    for _ in range(2):
        with folder.claim(resume=False, overwrite=True, tests=["set"]):
            folder.start("A: 1", clear=True)
            folder.start_predictions("set")
            folder.reserve(folder.final_weights)
            folder.reserve(folder.results)
            folder.reserve(folder.metrics)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("the run's")
    path.write_text("edited")
    claim = folder.claim(resume=False, overwrite=True, tests=["set"])
    with pytest.raises(UserError, match=f"{name}.*changed"), claim:
        pass
