"""Measured logs: reading them, and modelling the channel that they saw."""
