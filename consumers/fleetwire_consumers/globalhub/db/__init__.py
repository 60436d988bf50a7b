"""The tables, their migrations, and the rows that several parts share."""
