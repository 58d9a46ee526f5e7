"""What people read of a run: the HTML page, and the summary in the terminal."""
