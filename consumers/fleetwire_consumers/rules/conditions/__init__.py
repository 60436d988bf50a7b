"""The condition language: text is parsed to a tree, and the tree compiled to closures."""
