"""The drawing pad and POST /predict, for this machine only."""
