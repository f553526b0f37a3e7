"""Images, labels, and the format that a model remembers of them. No torch."""
