"""What makes an update: optimizers, schedules, metrics and the fast path."""
