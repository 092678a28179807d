"""Synthetic channels: a link's SNR, its SNR on each beam, or its latency on each path."""
