"""Alerts: `rounds` times them, `findings` finds, `book` keeps and `outbox` publishes them."""
