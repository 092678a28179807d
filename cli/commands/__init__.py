"""One file per subcommand. Each defines `register(app)` and imports heavy modules late."""
