"""The fast path: a callback that runs training steps on an engine, without the Trainer."""
