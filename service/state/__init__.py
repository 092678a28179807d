"""Keeps an Engine's profiles and cells in a store. The server talks to `keeper` alone."""
