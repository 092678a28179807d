"""What `sim`, `replay` and `demo` do alike: play a run against a server, and show how it went."""

import signal
from pathlib import Path

from linkpilot.cli.connection import Target
from linkpilot.cli.output import print_json, progress
from linkpilot.cli.reports import print_report
from linkpilot.cli.signals import set_on_signals
from linkpilot.sim_client.run import Run

_PATIENCE_S = 300.0  # for a step; a policy's first may have kernels to compile


def clean_up_on_sigterm() -> None:
    """Unwind as for Ctrl-C, so that our profiles do not stay behind on the server."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def play(run: Run, target: Target) -> None:
    clean_up_on_sigterm()
    steps = run.scenario.steps
    with target.or_private_server(warm=steps is None) as server:
        if steps is None:
            set_on_signals(run.stop, signal.SIGINT, signal.SIGTERM)
            client = server.connect(on_miss="fallback", deadline_s=1.0)
        else:
            client = server.connect(deadline_s=_PATIENCE_S)
        activity = "Playing (a first run compiles kernels)" if steps else "Playing until Ctrl-C"
        with client, progress(activity, steps) as advance:
            run.play(client, advance)


def show(run: Run, title: str, as_json: bool, plot: Path | None, **extra: object) -> None:
    """`extra` goes into the JSON alone."""
    report = run.report()
    if as_json:
        print_json({"title": title, **vars(report), **extra})
    else:
        print_report(title, report)
    if plot:
        from linkpilot.sim_client.plot import plot_run

        plot_run(plot, title, run.scenario, run.tally, report)
