"""From rules and tables to one flat ground program, and from its atoms back to tables."""
