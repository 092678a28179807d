"""The Engine, and the gRPC server around it."""
