"""Has DuckDB run the parts of a query that no unknown reaches, with exact arithmetic."""
