"""The work beside ingest, which `scheduler` runs."""
