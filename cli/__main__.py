"""`python -m linkpilot.cli`."""

from linkpilot.cli.main import main

main()
