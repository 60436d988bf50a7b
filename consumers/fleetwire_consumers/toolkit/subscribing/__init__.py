"""The public `subscribe` and `Handlers`: typed events for other people's programs."""
