"""The error that the command line reports without a traceback, and text that is safe to show."""

from collections.abc import Iterator
from contextlib import contextmanager

_EXTRA = "this needs {}: install conn_mask_rcnn with its extra, as in `pip install '.[{}]'`"
_OF_TORCH = "torch", "timm", "onnx", "onnxscript", "psutil"
# By the name that Python misses.
_INSTALL_HINTS = {
    "detectron2": "this needs Detectron2: run `make env` in a clone and use .conda/bin/connnet, "
    "or `conda install -c conda-forge detectron2`",
    **dict.fromkeys(_OF_TORCH, _EXTRA.format("PyTorch", "torch")),
    "scipy": "reading a MATLAB list needs SciPy: run `pip install scipy`",
    "av": _EXTRA.format("PyAV", "video"),
    **dict.fromkeys(("starlette", "uvicorn"), _EXTRA.format("a web server", "serve")),
    "transformers": _EXTRA.format("SAM", "sam"),
    "skimage": _EXTRA.format("scikit-image", "demo"),
}
_NO_TORCHSCRIPT = (
    "Detectron2 calls torch.jit.script, which PyTorch 2.16 removed. docs/install.md has the two "
    'commands that mend it, under "With upstream Detectron2"'
)


class UserError(ValueError):
    """Something that the user can fix. The message names the file or key, and the cause."""

    def __str__(self) -> str:
        return "\n".join(map(printable, super().__str__().split("\n")))


@contextmanager
def needing_extras() -> Iterator[None]:
    """An optional package that is missing or unusable becomes a UserError that says what to do."""
    try:
        yield
    except ModuleNotFoundError as error:
        if hint := _INSTALL_HINTS.get(str(error.name).partition(".")[0]):
            raise UserError(hint) from error
        raise
    except AttributeError as error:
        if error.name == "script" and getattr(error.obj, "__name__", "") == "torch.jit":
            raise UserError(_NO_TORCHSCRIPT) from error
        raise


def printable(text: object) -> str:
    """Spell out line breaks, control characters and undecodable bytes, as Python does."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))
