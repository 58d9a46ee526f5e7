"""The columnar engine: Datalog, and grounding, by joins over columns."""
