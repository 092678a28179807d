"""Stubs generated from the wire contract by `make stubs`."""
