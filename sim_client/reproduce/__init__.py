"""The two papers' experiments, run on the policies that the service uses."""
