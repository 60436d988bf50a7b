"""`checks`, `storms` and `actions` find alerts, `evaluator` says when, `reconcile` stores them."""
