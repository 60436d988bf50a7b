"""The chaos run: a changing fleet, faults in every process, and a check against the record."""
