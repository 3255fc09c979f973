"""Tensor-in, tensor-out modules, which Detectron2, CUDA graphs and ONNX all run."""
