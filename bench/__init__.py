"""Times miter beside other engines on the same files. docs/benchmarks.md gives the method."""
