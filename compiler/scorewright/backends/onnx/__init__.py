"""The ONNX back end."""

from scorewright.backends.onnx.export import export_onnx

__all__ = ["export_onnx"]
