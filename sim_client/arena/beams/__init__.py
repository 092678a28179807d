"""The beam arena: one user, up to hundreds of beams, and a rate to choose on each."""
