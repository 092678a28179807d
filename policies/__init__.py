"""Objectives, solvers and policies: arrays in, arrays out, no I/O."""
