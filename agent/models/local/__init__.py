"""SmolLM3-3B, run inside the process."""

from midrun.common.telemetry import disable_onnx_telemetry

disable_onnx_telemetry()
