"""Radios built from the protocols of EdgeRIC and ORCA, over simulated channels."""
