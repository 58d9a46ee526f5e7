"""Reading and typing users' tables."""
