"""Predictions to scores, and scores to the terminal, JSON and HTML."""
