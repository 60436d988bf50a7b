"""Policies: the roots, and each replica's verdict and history."""
