"""What can be asked of the global hub, by subject. `queries.LISTS` names the lists."""
