"""Runs and what can be done with them: fit, test, tune, audit, load, export and compare."""
