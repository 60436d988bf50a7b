"""The database layer that the global hub and the rule runner share."""
