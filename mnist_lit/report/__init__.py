"""Predictions to scores, and scores to the terminal, JSON and HTML."""

REPORT, PAGE, PREDICTIONS = REPORT_FILES = "report.json", "report.html", "predictions.csv"
REPORT_FORMAT = 1
