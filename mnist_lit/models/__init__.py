"""The LightningModules. classifier.py and manual.py hold the two training steps."""
