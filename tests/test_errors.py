import pytest
import torch

from conn_mask_rcnn.errors import UserError, needing_extras


def test_a_pytorch_without_torchscript_is_named_with_the_page_that_helps(monkeypatch):
    monkeypatch.delattr(torch.jit, "script", raising=False)
    with pytest.raises(UserError, match=r"torch\.jit\.script.*install\.md"), needing_extras():
        torch.jit.script(abs)


def test_any_other_missing_attribute_keeps_its_traceback():
    with pytest.raises(AttributeError), needing_extras():
        torch.script(abs)
