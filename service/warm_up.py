"""Compile or load every kernel, so that no request waits for the compiler.

`python -m linkpilot.service.warm_up` fills the kernel cache ahead of time.
"""

from linkpilot.api.profile import Profile
from linkpilot.api.request import checked_step
from linkpilot.api.rows import Measurements, Outcomes
from linkpilot.service.engine import Engine
from linkpilot.service.metrics import EngineMetrics
from linkpilot.service.safest import safest_arms
from linkpilot.service.state.placement import Placement

# One for each family of kernels.
_PROFILES = (
    Profile(name="tracker", preset="nr-table2"),
    Profile(name="beams", preset="nr-table2", beams=2),
    Profile(name="tracker-distortion", preset="nr-table2", policy="tracker", objective="power"),
    Profile(name="tracker-risk", preset="nr-table2", policy="tracker", loss="delivery-time"),
    Profile(name="always-on", rates=(1, 2)),
    Profile(name="distortion", rates=(1, 2), objective="power"),
    Profile(name="published", rates=(1, 2), horizon=100),
    Profile(name="acks", rates=(1, 2), policy="ra-klinf-lcb"),
    Profile(name="floor", labels=("a", "b")),
    Profile(name="moment", labels=("a", "b"), moment_bound=10),
)


def warm_up() -> None:
    engine = Engine()
    for profile in _PROFILES:
        reported = engine.put_profile(profile).loss == "reported"
        outcomes = Outcomes([0, 0], [0, 1], acks=None if reported else 1, loss=reported or None)
        measurements = Measurements([0], snr_db=10, beam=0, time_s=0)
        engine.step(profile.name, [0, 1], outcomes=outcomes, measurements=measurements)
        engine.get_link(profile.name, 0)
        engine.delete_link(profile.name, 1)
    safest_arms(engine, checked_step(_PROFILES[0].name, [0]))
    engine.list_links(worst_first=True)
    Placement(1).revise(engine.site.cells[""].tables["tracker"].ledger)
    list(EngineMetrics(engine).collect())


if __name__ == "__main__":
    warm_up()
