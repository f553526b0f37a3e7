"""Run folders, checkpoints, and what a trained model can do."""
