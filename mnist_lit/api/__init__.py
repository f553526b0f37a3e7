"""The public functions: one file each. Every command is a call of one of them."""
