"""The map's data: user outlines, close-ups, background layers and playback."""
