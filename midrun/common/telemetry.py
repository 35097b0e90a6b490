import os


def disable_onnx_telemetry() -> None:
    """ONNX Runtime reports its use to Microsoft unless this is set before it is imported."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
