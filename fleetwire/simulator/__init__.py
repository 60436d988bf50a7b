"""Plays believable hubs from a seed.

A `Story` yields writes. An `ApiServer` holds them in memory and serves them by list and watch;
a `HubWriter` puts them into a real API server. `Story.play` feeds either as writes fall due.
"""
