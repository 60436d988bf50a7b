"""What becomes of waiting state when the rulebook changes."""
