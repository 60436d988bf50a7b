"""`rounds` times them, `findings` finds, `reconcile` stores and `outbox` publishes them."""
