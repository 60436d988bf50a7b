"""The Jinja in a rulebook: its sandbox, its variables and its rendering."""
