import ctypes

import torch

from conn_mask_rcnn.inference.devices import choose_device


def test_auto_takes_a_gpu_whose_driver_came_without_nvidia_smi(monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(ctypes, "CDLL", lambda name: None)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert choose_device("auto") == "cuda"
