import runpy
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[1]
TOOL = runpy.run_path(str(ROOT / "tools/install_beside.py"))
DEPENDENCIES = TOOL["PROJECT"]["dependencies"]
requirements_for, requirements_of = TOOL["requirements_for"], TOOL["requirements_of"]


def test_an_environments_own_builds_stand_in_and_its_torch_stays():
    installed = {"opencv-python": "4.12", "onnxruntime-gpu": "1.24", "torch": "2.10.0+cu126"}
    names = {each.partition(">")[0] for each in requirements_for(DEPENDENCIES, installed)}
    assert {"opencv-python", "onnxruntime-gpu", "torch==2.10.0+cu126", "pillow"} <= names
    assert not {"opencv-python-headless", "onnxruntime"} & names


def test_a_bare_environment_gets_the_plain_install():
    assert requirements_for(DEPENDENCIES, {"onnxruntime-extensions": "1"}) == DEPENDENCIES


def test_an_extra_that_includes_others_never_asks_a_registry_for_the_project():
    needed = set(requirements_of(["dev"]))
    assert needed > set(requirements_of(["torch", "video"]))
    assert not any("conn_mask_rcnn" in requirement for requirement in needed)


def test_conda_meets_the_floors_of_what_detectron2_is_compiled_against():
    floors = dict(each.split(">=") for each in [*DEPENDENCIES, *requirements_of(["torch"])])
    specs = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]
    assert f"pytorch >={floors['torch']}" in specs
    assert f"numpy >={floors['numpy']}" in specs
