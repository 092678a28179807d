"""Keeps an Engine's profiles and cells in a store. The server does so through a `Keeper`."""
