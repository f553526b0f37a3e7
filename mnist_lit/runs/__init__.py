"""Run folders: their files, their lock, their status, and opening them safely."""
