"""What a trial reads from its server's metrics."""

import time
from collections import defaultdict
from urllib.request import ProxyHandler, build_opener

from prometheus_client.parser import text_string_to_metric_families

from linkpilot.api.errors import DeadlineError
from linkpilot.cli.server_process import ServerProcess

_PATIENCE_S = 60.0


def totals(server: ServerProcess) -> dict[str, float]:
    """Each metric, summed over its labels."""
    url = f"http://{server.metrics_address}/metrics"
    with build_opener(ProxyHandler({})).open(url, timeout=_PATIENCE_S) as reply:
        families = text_string_to_metric_families(reply.read().decode())
    sums: defaultdict[str, float] = defaultdict(float)
    for family in families:
        for sample in family.samples:
            sums[sample.name] += sample.value
    return dict(sums)


def await_checkpoint(server: ServerProcess) -> None:
    """Return once all that the server has answered so far is stored."""
    started_s = time.monotonic()
    while (waited_s := time.monotonic() - started_s) < _PATIENCE_S:
        if totals(server)["linkpilot_checkpoint_age_seconds"] < waited_s:
            return
        time.sleep(0.02)
    raise DeadlineError(f"the server stored no checkpoint in {_PATIENCE_S:g} s")
