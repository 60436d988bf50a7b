"""The sink of `--to`: CloudEvents over HTTP."""
