"""Checks a set-up without changing it, and says how to mend what is wrong."""
