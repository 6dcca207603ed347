"""Sentence encoders: their files, and running them by ONNX Runtime or PyTorch."""
