"""The commands, and the text that they print."""
