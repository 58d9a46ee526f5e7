"""Takes tables through the row engine a part at a time, and gathers the result tables."""
