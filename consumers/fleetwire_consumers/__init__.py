"""Everything that reads the stream: the toolkit, the global hub and the rule runner."""
