"""Decides a table that came from several files one file at a time, and keeps what was found."""
