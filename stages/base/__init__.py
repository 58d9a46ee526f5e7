"""What every stage is made of: its kind, its context, and the files that it reads and publishes."""
