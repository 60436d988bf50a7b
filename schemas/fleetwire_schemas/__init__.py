"""The wire contract: events, state records, topic names and codecs. No I/O."""
