"""From flags, files, presets and Python objects to one frozen Config."""
