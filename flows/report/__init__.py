"""Presents a run to people, as an HTML page and as a summary in the terminal."""
