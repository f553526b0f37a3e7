"""Look inside a network: one step's numbers, and what `explain` shows."""
