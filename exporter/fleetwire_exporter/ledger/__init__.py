"""What was last published about each object, in memory."""
