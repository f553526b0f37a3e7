"""Ways to run the one training step: eagerly, as a CUDA graph, or compiled."""
