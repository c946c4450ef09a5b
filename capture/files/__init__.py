"""Read keystroke timings and user lists from files."""
