"""Actions on their way out: their order, their retries and the threads that run them."""
