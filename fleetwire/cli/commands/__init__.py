"""Each module here declares its commands in `register(app)`.

A command imports what it needs only when it runs: help stays quick, and it works without the
extras of the others.
"""
