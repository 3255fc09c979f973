import runpy
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
DEPENDENCIES = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
requirements_for = runpy.run_path(str(ROOT / "tools/install_beside.py"))["requirements_for"]


def test_an_environments_own_builds_stand_in_and_its_torch_stays():
    installed = {"opencv-python": "4.12", "onnxruntime-gpu": "1.24", "torch": "2.10.0+cu126"}
    names = {each.partition(">")[0] for each in requirements_for(DEPENDENCIES, installed)}
    assert {"opencv-python", "onnxruntime-gpu", "torch==2.10.0+cu126", "pillow"} <= names
    assert not {"opencv-python-headless", "onnxruntime"} & names


def test_a_bare_environment_gets_the_plain_install():
    assert requirements_for(DEPENDENCIES, {"onnxruntime-extensions": "1"}) == DEPENDENCIES
