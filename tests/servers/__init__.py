"""Real servers for tests, benchmarks and chaos runs. See docs/testing.md."""
