"""The maths, the networks and the LightningModules."""
