"""The Telegram channel. Telegram's types stay in this package."""
