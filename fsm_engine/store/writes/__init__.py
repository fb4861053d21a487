"""The rows that decisions and workers read and write, one module for each table."""
