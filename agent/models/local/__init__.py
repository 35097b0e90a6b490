"""SmolLM3-3B, run inside the process."""
