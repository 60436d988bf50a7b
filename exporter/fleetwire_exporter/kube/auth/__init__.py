"""How we reach the hub and log in, as kubectl would."""
