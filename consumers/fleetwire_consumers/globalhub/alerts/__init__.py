"""`checks` finds alerts, `evaluator` says when, and `reconcile` stores them."""
