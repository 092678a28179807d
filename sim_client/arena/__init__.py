"""Score policies against other link adapters' rules, on the same channels and the same luck."""
