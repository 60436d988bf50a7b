"""What each action of a task does to the hub, and the guards that it must pass."""
