"""Runs the examples in the installed PySpark's docstrings on miter, Sail and Spark."""
