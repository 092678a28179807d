"""The `linkpilot` command."""
