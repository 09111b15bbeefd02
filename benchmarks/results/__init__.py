"""The tables of docs/results.md, a module for each kind of data."""
