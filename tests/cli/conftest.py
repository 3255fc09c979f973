import pytest

from conn_mask_rcnn.cli import main


@pytest.fixture
def predict(trained, tmp_path, monkeypatch):
    """Runs `connnet predict` in an empty working folder."""
    monkeypatch.chdir(tmp_path)

    def run(*words, kind="connnet", output="out"):
        options = ["--model", str(trained(kind)), "--output", output, "--eager"]
        return main(["predict", *map(str, words), *options])

    return run
