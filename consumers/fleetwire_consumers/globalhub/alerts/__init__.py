"""Alerts: `findings` reads the stored state, `book` keeps them, and `outbox` publishes."""
