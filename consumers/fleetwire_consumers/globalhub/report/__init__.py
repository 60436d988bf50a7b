"""The fleet's report: `period` says when, `figures` what happened, and `formats` writes it."""
