"""The support console: its pages, sign-in and live updates."""
