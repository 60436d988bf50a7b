"""The rule runner's tables, and the lock that makes one runner the active one."""
