"""From any input, through a function to probabilities, to answers. No torch."""
