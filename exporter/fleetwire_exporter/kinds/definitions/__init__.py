"""Kinds that are described in YAML and CEL, with no code."""
