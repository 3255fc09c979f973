"""ONNX graphs: tracing them from PyTorch, giving them their weights, and running them."""
