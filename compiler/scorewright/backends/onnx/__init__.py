"""The ONNX back end."""

from scorewright.backends.onnx.export import export, export_onnx, read_provenance

__all__ = ["export", "export_onnx", "read_provenance"]
