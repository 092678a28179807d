"""What an ACK is worth on each arm, so that the largest worth × chance serves a paper's objective.

An objective judges the distribution of all that a link delivers, so the worths depend on the
link's `history`. `gradient` serves the concave distortions, and `value_at_risk` the objectives
that weigh the worst outcomes. `worth` is what an estimator calls. docs/objectives.md has the
equations.
"""
