"""Train the network. One thread plays links with the latest weights, while another learns."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import torch
from channels import Pool
from critic import CRITIC
from episodes import LADDERS, TRAFFIC, tracker_of
from gradients import find_gradients
from models import Critic, Network
from numpy.random import Generator
from rollouts import KEPT, LESSON, Herd
from torch import nn

from linkpilot.policies.tracker.layers import INPUT_STEP, packed
from linkpilot.policies.tracker.network import (
    FEATURES_AT,
    FEEDBACKS,
    HIDDEN_AT,
    TRAITS_AT,
    packed_network,
)

# A round plays LINKS for TURNS. Many sets take turns, or the network would learn links by heart.
LINKS, TURNS, SHIFTS = 256, 768, 48
LESSONS_KEPT = 4_000_000
STEPS, BATCHES, BATCH = 9, 4, 2048  # in a round, in a step, and lessons in a batch
FORECAST_PACE, DARING_PACE, CRITIC_PACE = 0.002, 0.00012, 0.0012
FIRST_WHIM, LAST_WHIM = 0.03, 0.008
CRITIC_ALONE_ROUNDS = 200
RENEWED_SERIES = 3  # a round


class Teacher:
    """Of the network for one target and one kind of feedback."""

    def __init__(self, max_outage: float, reported: bool, pool: Pool, rng: Generator, start=None):
        self.network, self.critic = start or (Network(), Critic())
        self._pool, self._rng = pool, rng
        kinds = list(product(LADDERS, TRAFFIC))
        odds = np.array([LADDERS[ladder] * TRAFFIC[way] / KEPT[way] for ladder, way in kinds])
        sizes = np.ceil(odds / odds.sum() * LINKS * SHIFTS).astype(int)
        self._herds = [
            Herd(tracker_of(ladder, max_outage), traffic, reported, links, pool.snr_db, rng)
            for (ladder, traffic), links in zip(kinds, sizes, strict=True)
        ]
        self._lessons, self._added = np.empty((LESSONS_KEPT, LESSON.itemsize), np.uint8), 0
        layers, adam = self.network.forecasting.values(), {"betas": (0.9, 0.99), "fused": True}
        muon = {"weight_decay": 0.05, "adjust_lr_fn": "match_rms_adamw"}
        self._optimisers = [
            torch.optim.Muon([each.weight for each in layers], FORECAST_PACE, **muon),
            torch.optim.AdamW([each.bias for each in layers], FORECAST_PACE / 2, **adam),
            torch.optim.AdamW(self.critic.parameters(), CRITIC_PACE, **adam),
            torch.optim.AdamW(
                self.network.daring.parameters(), DARING_PACE, weight_decay=0.1, **adam
            ),
        ]

    def teach(self, rounds: int) -> Iterator[tuple[float, float, float]]:
        """Yield each round's log loss, how much of the advantages news explains, and its reward."""
        with ThreadPoolExecutor(1) as player:
            playing = player.submit(self._play, 0, FIRST_WHIM, *self._layers())
            for number in range(1, rounds + 1):
                left = 1 - number / rounds
                lessons, reward = playing.result()
                self._keep(lessons)
                whim = LAST_WHIM + left * (FIRST_WHIM - LAST_WHIM)
                playing = player.submit(self._play, number, whim, *self._layers())
                pace = min(number / 30, 1, 1.1 * left + 0.003)
                for each in self._optimisers:
                    each.param_groups[0]["lr"] = each.defaults["lr"] * pace
                self._optimisers[-1].param_groups[0]["lr"] *= number > CRITIC_ALONE_ROUNDS
                yield *np.mean([self._step() for _ in range(STEPS)], axis=0), reward

    def _layers(self) -> tuple[dict, dict]:
        return self.network.layers(), self.critic.layers(self.network.offsets)

    def _play(self, number: int, whim: float, layers: dict, critic_layers: dict):
        self._pool.renew(RENEWED_SERIES, self._rng)
        critic = np.array([tuple(map(packed, critic_layers.values()))], CRITIC)
        network = packed_network(layers)
        for herd, feedback in product(self._herds, FEEDBACKS):
            herd.tracker.tuning[f"network_for_{feedback}"] = network
        lessons, filled, reward = np.zeros(LINKS * TURNS // 2, LESSON), 0, 0.0
        for index, herd in enumerate(self._herds):
            slots = np.arange((number + index) % SHIFTS, herd.links, SHIFTS)
            count, rewards = herd.play(slots, TURNS, critic, whim, lessons[filled:])
            filled, reward = filled + count, reward + rewards / LINKS
        return lessons[:filled], reward

    def _keep(self, lessons: np.ndarray) -> None:
        lessons = lessons[np.isfinite(lessons["advantage"] + lessons["news"].sum(axis=1))]
        if not self.network.offsets.any():
            means = torch.from_numpy(lessons["space"].mean(axis=0) * INPUT_STEP).bfloat16()
            for part in (slice(TRAITS_AT), slice(FEATURES_AT, HIDDEN_AT)):
                self.network.offsets[part] = means[part]
        rows = (self._added + np.arange(len(lessons))) % LESSONS_KEPT
        self._lessons[rows] = lessons[:, None].view(np.uint8)
        self._added += len(lessons)

    def _step(self) -> np.ndarray:
        figures = np.mean([self._add_gradients() for _ in range(BATCHES)], axis=0)
        for each in self._optimisers:
            nn.utils.clip_grad_norm_(each.param_groups[0]["params"], 10.0)
            each.step()
            each.zero_grad()
        return figures

    def _add_gradients(self) -> tuple[float, float]:
        drawn = np.random.randint(min(self._added, LESSONS_KEPT), size=BATCH)
        lessons = self._lessons.take(drawn, axis=0).view(LESSON)[:, 0]
        space = torch.from_numpy(lessons["space"]).bfloat16()
        with torch.autocast("cpu", torch.bfloat16):
            outputs, seen = self.network(
                space.mul_(INPUT_STEP).sub_(self.network.offsets.bfloat16())
            )
            values = self.critic(seen)
        gradients = torch.empty(outputs.shape)
        figures = find_gradients(lessons, outputs.detach().float().numpy(), gradients.numpy())
        errors = values.detach().numpy() - lessons["value"] - lessons["advantage"]
        by_value = np.clip(errors * lessons["importance"], -30, 30)
        by_value *= lessons["importance"] * lessons["weight"] * lessons["answered"]
        torch.autograd.backward(
            [outputs, values], [(gradients / BATCH).bfloat16(), torch.from_numpy(by_value / BATCH)]
        )
        return figures
