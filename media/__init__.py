"""Bytes in, values out: speech, images and documents. Knows no chats."""
