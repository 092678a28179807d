"""Simulated radios that drive linkpilot through its public API."""
