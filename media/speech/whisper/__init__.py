"""Whisper: for the languages that Parakeet does not know, and for whoever names a Whisper model."""
