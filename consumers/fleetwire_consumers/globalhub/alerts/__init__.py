"""`checks` finds alerts, `evaluator` says when, `reconcile` stores and `outbox` publishes them."""
