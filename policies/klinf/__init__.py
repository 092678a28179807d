"""Bounds on mean + CVaR over a KL ball, from Agrawal, Juneja and Koolen. Nothing here checks its
input; `linkpilot.policies.mean_cvar` does."""
