"""linkpilot against Sionna's own OLLA, both inside Sionna's `PHYAbstraction`.

    python benchmarks/against_sionna.py

Both get the same channels, feedback and target, on downlink table 2, from a cold start.
"""

import argparse
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from sionna.phy import config
from sionna.phy.channel import cir_to_ofdm_channel
from sionna.phy.channel.tr38901 import TDL
from sionna.sys import EESM, OuterLoopLinkAdaptation, PHYAbstraction

from linkpilot.adapters.sionna import LinkAdaptation
from linkpilot.cli.output import print_json, print_table, progress
from linkpilot.service import Engine
from linkpilot.sim_client.channels.snr import SLOT_S, SNR_CHANNELS, sample

TABLE = {"mcs_table_index": 2, "mcs_category": 1}
MCS_WITH_CURVES = range(2, 28)
RESOURCE_ELEMENTS = 1_440  # 10 resource blocks of 12 data symbols
SUBCARRIERS_HZ = torch.linspace(-1.8e6, 1.8e6, 10)  # one for each resource block
CARRIER_HZ = 3.5e9
DELAY_SPREAD_S = 300e-9
FADED_MEAN_DB = (10.0, 22.0)
# OLLA's offset stops at 20 dB, so from its default of 0 dB it could never reach the top MCS.
OLLA_START_DB = 12.0


class Feedback(NamedTuple):
    delay_slots: int
    report_period_slots: int | None
    report_step_db: float = 0.0
    report_bias_db: float = 0.0  # each user's is drawn evenly from ± this


FEEDBACK = {
    "exact": Feedback(1, 1),  # as in Sionna's examples
    "periodic": Feedback(6, 20, 2.0, 2.0),  # as CQI comes
    "none": Feedback(6, None),
}


class Result(NamedTuple):
    target: float
    reports: str
    channel: str
    olla_bits: float  # decoded, per user and slot
    linkpilot_bits: float
    olla_bler: float
    linkpilot_bler: float
    ceiling_bits: float  # knowing each slot's channel beforehand, and with no target
    least_bler: float

    @property
    def gain(self) -> float:
        return self.linkpilot_bits / self.olla_bits - 1


def flat(name: str, slots: int, users: int, rng: np.random.Generator) -> torch.Tensor:
    """One of linkpilot's own channels, as linear SINR[slot, subcarrier, user]."""
    snr_db = torch.tensor(sample(SNR_CHANNELS[name], slots, users, rng), dtype=torch.float32)
    return (10 ** (snr_db / 10))[:, None].expand(-1, len(SUBCARRIERS_HZ), -1)


def faded(model: str, km_h: float, slots: int, users: int, _: object) -> torch.Tensor:
    """One of Sionna's 3GPP channels, in the same form."""
    tdl = TDL(model, DELAY_SPREAD_S, CARRIER_HZ, min_speed=km_h / 3.6, max_speed=km_h / 3.6)
    gains = [cir_to_ofdm_channel(SUBCARRIERS_HZ, *tdl(1, slots, 1 / SLOT_S)) for _ in range(users)]
    power = torch.stack([gain.reshape(slots, -1).abs() ** 2 for gain in gains], dim=-1)
    return power * 10 ** (torch.linspace(*FADED_MEAN_DB, users) / 10)


CHANNELS: dict[str, Callable[..., torch.Tensor]] = {
    **{name: partial(flat, name) for name in ("still", "shadowing", "steps", "bursts")},
    "TDL-A 3 km/h": partial(faded, "A", 3),
    "TDL-C 30 km/h": partial(faded, "C", 30),
    "TDL-D 10 km/h": partial(faded, "D", 10),
}


class Radio:
    """Sionna's PHY, with the effective SINR that its EESM gives each MCS."""

    def __init__(self) -> None:
        self.phy, self._eesm = PHYAbstraction(), EESM()

    def send(self, mcs: torch.Tensor, sinr: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """Decoded bits, feedback, effective SINR and the chance of a NACK, as [row, user]."""
        grid = sinr.expand(len(mcs), -1, -1)[:, None, :, :, None]
        effective = self._eesm(grid, mcs_index=mcs, **TABLE)
        elements = torch.full_like(mcs, RESOURCE_ELEMENTS)
        return self.phy(mcs, sinr_eff=effective, num_allocated_re=elements, **TABLE)[:4]


def report(
    sinr: torch.Tensor, slot: int, feedback: Feedback, bias_db: torch.Tensor
) -> torch.Tensor:
    if feedback.report_period_slots is None or slot % feedback.report_period_slots:
        return torch.zeros_like(sinr)
    if not feedback.report_step_db:
        return sinr
    steps = torch.round((10 * torch.log10(sinr) + bias_db) / feedback.report_step_db)
    return 10 ** (steps * feedback.report_step_db / 10)


def close_loop(
    radio: Radio, sinr: torch.Tensor, target: float, feedback: Feedback
) -> tuple[torch.Tensor, torch.Tensor]:
    """Mean decoded bits and BLER, each as [OLLA or linkpilot, user]."""
    slots, _, users = sinr.shape
    contenders = (
        OuterLoopLinkAdaptation(radio.phy, users, target, sinr_eff_init=10 ** (OLLA_START_DB / 10)),
        LinkAdaptation(
            radio.phy, users, target, pilot=Engine(), feedback_delay_slots=feedback.delay_slots
        ),
    )
    elements = torch.full((users,), RESOURCE_ELEMENTS)
    bias_db = feedback.report_bias_db * (2 * torch.rand(users, generator=config.torch_rng()) - 1)
    in_flight = deque([(torch.full((2, users), -1), torch.zeros(2, users))] * feedback.delay_slots)
    bits, nacks = torch.zeros(2, 2, users, dtype=torch.int64)
    for slot in range(slots):
        arrived = zip(contenders, *in_flight.popleft(), strict=True)
        mcs = torch.stack([choose(elements, *heard, **TABLE) for choose, *heard in arrived])
        decoded, harq, effective, _ = radio.send(mcs, sinr[slot])
        in_flight.append((harq, report(effective, slot, feedback, bias_db)))
        bits += decoded
        nacks += harq == 0
    return bits / slots, nacks / slots


def bounds(radio: Radio, sinr: torch.Tensor) -> torch.Tensor:
    """The most bits and the least BLER that any choice can expect, as [2, user]."""
    most_bits, least_bler = torch.zeros_like(sinr[:, 0]), torch.ones_like(sinr[:, 0])
    for mcs in MCS_WITH_CURVES:
        decoded, _, _, bler = radio.send(torch.full_like(most_bits, mcs, dtype=torch.int32), sinr)
        most_bits = most_bits.maximum(decoded.max() * (1 - bler))
        least_bler = least_bler.minimum(bler)
    return torch.stack([most_bits.mean(dim=0), least_bler.mean(dim=0)])


@torch.inference_mode()
def compare(
    targets: list[float], reports: list[str], slots: int, users: int, seed: int
) -> list[Result]:
    config.seed = seed
    rng, radio = np.random.default_rng(seed), Radio()
    sinr = torch.cat([channel(slots, users, rng) for channel in CHANNELS.values()], dim=-1)
    limits = bounds(radio, sinr)
    results = []
    with progress("Simulating", len(targets) * len(reports)) as advance:
        for target in targets:
            for kind in reports:
                per_user = torch.cat([*close_loop(radio, sinr, target, FEEDBACK[kind]), limits])
                per_channel = per_user.reshape(-1, len(CHANNELS), users).mean(dim=-1).T.tolist()
                for channel, figures in zip(CHANNELS, per_channel, strict=True):
                    results.append(Result(target, kind, channel, *figures))
                advance(1)
    return results


def show(results: list[Result]) -> None:
    """Results that share a target and a kind of report."""
    gains = [(each.gain, each.ceiling_bits / each.olla_bits - 1) for each in results]
    print_table(
        ["Channel", "OLLA bits", "Gain", "Ceiling", "OLLA BLER", "linkpilot BLER", "Least BLER"],
        [
            [
                each.channel,
                f"{each.olla_bits:.0f}",
                *(f"{share:+.1%}" for share in gain),
                *(f"{bler:.2%}" for bler in (each.olla_bler, each.linkpilot_bler, each.least_bler)),
            ]
            for each, gain in zip(results, gains, strict=True)
        ],
        title=f"BLER target {results[0].target:g}, reports: {results[0].reports}",
        notes=["Mean gain {:+.1%}, mean ceiling {:+.1%}\n".format(*np.mean(gains, axis=0))],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--targets", type=float, nargs="+", default=[0.1, 0.01])
    parser.add_argument("--reports", choices=FEEDBACK, nargs="+", default=list(FEEDBACK))
    parser.add_argument("--slots", type=int, default=5_000)
    parser.add_argument("--users", type=int, default=10, help="on each channel")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    torch.set_num_threads(1)  # the tensors are too small to share out
    results = compare(options.targets, options.reports, options.slots, options.users, options.seed)
    if options.json:
        print_json([{**each._asdict(), "gain": each.gain} for each in results])
        return
    for first in range(0, len(results), len(CHANNELS)):
        show(results[first : first + len(CHANNELS)])


if __name__ == "__main__":
    main()
