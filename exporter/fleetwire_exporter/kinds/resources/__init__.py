"""Every other kind. Each reads an object as a status and signals, and they share one diff."""
