"""A pytest plugin that leaves tests out by what they reach for, so that few need a mark."""

import subprocess
import sys
from contextlib import contextmanager

import pytest

# What `--quick` leaves out: tests that are marked `slow`, use one of these fixtures, or call one of
# these functions.
SLOW_FIXTURES = {"trained", "real_data"}
SLOW_CALLS = {
    "detectron2.engine.TrainerBase.train": "trains a model",
    "huggingface_hub.hf_hub_download": "needs a download",
    "huggingface_hub.try_to_load_from_cache": "needs a download",
    "torch.onnx.export": "exports a model",
}
# What `--without-detectron2` lets a test miss. Detectron2 brings TensorBoard.
DETECTRON2_PACKAGES = {"detectron2", "tensorboard"}


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="no training, exports or downloads")
    parser.addoption(
        "--without-detectron2",
        action="store_true",
        help="skip the tests that fail to import Detectron2",
    )


def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        slow = [item for item in items if _is_slow(item)]
        config.hook.pytest_deselected(items=slow)
        items[:] = [item for item in items if item not in slow]


def _is_slow(item):
    return item.get_closest_marker("slow") or SLOW_FIXTURES.intersection(item.fixturenames)


@pytest.fixture(scope="session", autouse=True)
def skipping_slow_calls(pytestconfig):
    with pytest.MonkeyPatch.context() as patch:
        if pytestconfig.getoption("quick"):
            for target, reason in SLOW_CALLS.items():
                patch.setattr(target, _skipper(reason))
            patch.setattr(subprocess, "Popen", _PopenThatSkipsPython)
        yield


def _skipper(reason):
    return lambda *args, **kwargs: pytest.skip(reason)


class _PopenThatSkipsPython(subprocess.Popen):
    """Another Python takes seconds to import PyTorch, and its downloads cannot be seen here."""

    def __init__(self, args, *more, **options):
        if args[0] == sys.executable:
            pytest.skip("starts another Python")
        super().__init__(args, *more, **options)


@pytest.fixture(scope="session", autouse=True)
def raising_when_detectron2_is_missed(pytestconfig):
    """`connnet` would print a hint and return 1, which a test takes for a failure."""
    from conn_mask_rcnn import errors

    with pytest.MonkeyPatch.context() as patch:
        if pytestconfig.getoption("without_detectron2"):
            patch.delitem(errors._INSTALL_HINTS, "detectron2")
        yield


@contextmanager
def _skipping_if_it_misses_detectron2(config):
    try:
        yield
    except (ModuleNotFoundError, pytest.Collector.CollectError) as error:
        # pytest wraps the error of a module's own imports.
        cause = error.__cause__ or error
        package = str(getattr(cause, "name", "")).partition(".")[0]
        if config.getoption("without_detectron2") and package in DETECTRON2_PACKAGES:
            pytest.skip("needs Detectron2", allow_module_level=True)
        raise


class _Module(pytest.Module):
    def collect(self):
        with _skipping_if_it_misses_detectron2(self.config):
            return super().collect()


def pytest_pycollect_makemodule(module_path, parent):
    return _Module.from_parent(parent, path=module_path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item):
    with _skipping_if_it_misses_detectron2(item.config):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    with _skipping_if_it_misses_detectron2(item.config):
        return (yield)
