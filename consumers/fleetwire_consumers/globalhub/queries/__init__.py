"""Reads the global hub's database. `listings` declares the lists, and `filters` their filters.

The command line imports those two and `answer` at its start, so they must not import SQLAlchemy.
"""
