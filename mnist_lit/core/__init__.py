"""Errors, limits, safe writing and plain text. No torch."""
