"""The rule runner's tables, and the lease that makes one runner the active one."""
