"""Convert key events and files to keystroke timings."""
