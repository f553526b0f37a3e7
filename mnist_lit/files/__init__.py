"""Bytes to checked arrays. Nothing here imports torch or Lightning."""
