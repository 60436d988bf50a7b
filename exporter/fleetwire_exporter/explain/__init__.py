"""`fleetwire explain`: the kinds and the differ, offline."""
