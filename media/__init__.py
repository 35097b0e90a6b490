"""Bytes in, values out: speech, images and documents. Knows no chats."""

import os

# ONNX Runtime reports its use to Microsoft unless this is set before it starts.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
