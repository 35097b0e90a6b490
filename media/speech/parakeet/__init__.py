"""NVIDIA's Parakeet TDT 0.6B v3 (CC BY 4.0), converted here to eight-bit ONNX graphs."""
