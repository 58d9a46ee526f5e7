"""The xlog language."""
