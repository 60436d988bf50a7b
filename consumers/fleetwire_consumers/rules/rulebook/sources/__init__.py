"""The `sources:` of a rulebook, as they are written: their arguments and their filters."""
