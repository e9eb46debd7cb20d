"""Seeded tables and whole queries, on which miter must agree with DuckDB and with itself. See docs/testing.md."""
