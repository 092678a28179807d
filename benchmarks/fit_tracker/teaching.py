"""Train the network: its corrections on lessons, and its boldness by policy gradient.

One thread plays links with the latest weights while another learns from the previous batch. The
first CORRECTING hidden units learn only from lessons, whose gradient is far less noisy.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from episodes import LADDERS, TRAFFIC, draw_episodes, tracker_of
from gradients import boldness_gradients, correction_gradients, find_advantages
from numpy.random import Generator
from rollouts import DECISION, LESSON, Herd
from torch import nn

from linkpilot.policies.tracker.features import SPACE
from linkpilot.policies.tracker.lanes import LANES
from linkpilot.policies.tracker.network import HIDDEN, INPUTS, OUTPUTS, packed

CORRECTING = 104
LINKS, TURNS, SHIFTS = 256, 512, 12  # a round plays LINKS for TURNS; that many sets take turns
LESSON_GAP, LESSONS_KEPT = 32, 4_000_000
RETURN_GAP, RETURNS_KEPT = 8, 1_500_000
BATCH, DECISION_BATCH = 2048, 16_384
TRACE = 0.5  # as a power of the discount: the critic alone takes a probe for a sign of trouble
NEWS_WORTH = 1.15  # makes up for what news is worth beyond the horizon
BARRIER = 0.01
CRITIC_ALONE_ROUNDS = 40
_FIRST_ODDS = [550, 150, 150, 50, 30, 15, 10, 8, 7, 6, 5, 3, 2, 1.5, 1, 1]


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.correcting = nn.Linear(INPUTS, CORRECTING)
        self.daring = nn.Linear(INPUTS, HIDDEN - CORRECTING)
        self.corrections = nn.Linear(CORRECTING, OUTPUTS - LANES)
        self.boldness = nn.Linear(HIDDEN, LANES)
        with torch.no_grad():
            self.corrections.weight.mul_(0.05), self.corrections.bias.zero_()
            self.boldness.weight.zero_(), self.boldness.bias.copy_(torch.tensor(_FIRST_ODDS).log())
            self.boldness.bias.sub_(self.boldness.bias.mean())

    def correct(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.corrections(self.correcting(inputs).relu())

    def dare(self, inputs: torch.Tensor) -> torch.Tensor:
        hidden = torch.cat([self.correcting(inputs).detach(), self.daring(inputs)], 1)
        return self.boldness(hidden.relu())

    def layers(self) -> dict[str, np.ndarray]:
        """As `network.packed` takes them."""

        def matrix(layer: nn.Linear) -> np.ndarray:
            return torch.vstack([layer.weight.T, layer.bias]).detach().numpy()

        corrections = np.insert(matrix(self.corrections), [-1] * (HIDDEN - CORRECTING), 0, axis=0)
        return {
            "hidden": np.hstack([matrix(self.correcting), matrix(self.daring)]),
            "output": np.hstack([corrections, matrix(self.boldness)]),
        }


class Critic(nn.Module):
    """The discounted sum of the rewards to come."""

    def __init__(self) -> None:
        super().__init__()
        self.trunk = nn.Sequential(nn.Linear(SPACE, 128), nn.ReLU(), nn.Linear(128, 48), nn.ReLU())
        self.head = nn.Linear(48, 2)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cpu", torch.bfloat16):
            hidden = self.trunk(inputs)
        passing, lasting = self.head(hidden.float()).T
        return passing - 30 * (lasting.clamp(-5, 3) + inputs[:, INPUTS + 2]).exp()


class Memory:
    """The latest rows, to draw batches from."""

    def __init__(self, capacity: int, width: int) -> None:
        self._rows, self._added = torch.empty(capacity, width), 0

    def add(self, rows: torch.Tensor) -> None:
        self._rows[(self._added + torch.arange(len(rows))) % len(self._rows)] = rows
        self._added += len(rows)

    def draw(self) -> torch.Tensor:
        filled = min(self._added, len(self._rows))
        return self._rows.index_select(0, torch.randint(filled, (BATCH,)))


class Teacher:
    def __init__(self, pool: np.ndarray, rng: Generator) -> None:
        self.network, self.critic, self._pool = Network(), Critic(), pool
        self._herds = []
        for ladder, ladder_odds in LADDERS.items():
            for traffic, odds in TRAFFIC.items():
                share = ladder_odds * odds / sum(LADDERS.values()) / sum(TRAFFIC.values())
                tracker = tracker_of(ladder)
                episodes = draw_episodes(rng, 50_000, tracker, traffic, pool)
                self._herds.append(Herd(tracker, SHIFTS * max(round(LINKS * share), 1), episodes))
        self._lessons = Memory(LESSONS_KEPT, LESSON.itemsize // 4)
        self._returns = Memory(RETURNS_KEPT, SPACE + 2)
        network, adam = self.network, {"betas": (0.9, 0.99), "fused": True}
        rest = [network.correcting.bias, *network.corrections.parameters()]
        daring = [*network.daring.parameters(), *network.boldness.parameters()]
        muon = {"weight_decay": 0.01, "adjust_lr_fn": "match_rms_adamw"}
        self._correcting = [
            torch.optim.Muon([network.correcting.weight], 0.002, **muon),
            torch.optim.AdamW(rest, 0.002, **adam),
        ]
        self._daring = [torch.optim.AdamW(daring, 0.001, **adam)]
        self._criticising = [torch.optim.AdamW(self.critic.parameters(), 0.001, **adam)]

    def teach(self, rounds: int) -> Iterator[tuple[float, float]]:
        """Yield each round's log loss and mean reward."""
        optimisers = (*self._correcting, *self._daring, *self._criticising)
        with ThreadPoolExecutor(1) as player:
            playing = player.submit(self._play, 0, self.network.layers())
            for number in range(1, rounds + 1):
                decisions, lessons = playing.result()
                playing = player.submit(self._play, number % SHIFTS, self.network.layers())
                left = 1 - number / rounds
                for each in optimisers:
                    pace = min(number / 10, 1, 1.5 * left + 0.01)
                    each.param_groups[0]["lr"] = each.defaults["lr"] * pace
                self._lessons.add(_as_rows(lessons))
                loss = np.mean([self._learn_corrections() for _ in range(14)])
                advantages = self._criticise(decisions)
                if number > CRITIC_ALONE_ROUNDS:
                    barrier = BARRIER * (left**2 + 0.02)
                    self._learn_boldness(decisions, NEWS_WORTH * advantages, barrier)
                yield loss, np.mean(decisions["reward"] * decisions["importance"])

    def _play(self, shift: int, layers: dict) -> tuple[np.ndarray, np.ndarray]:
        sizes = [len(herd.runs) // SHIFTS for herd in self._herds]
        decisions = np.empty((sum(sizes), TURNS), DECISION)
        lessons = np.zeros((sum(sizes), TURNS // LESSON_GAP), LESSON)
        weights = packed(**layers)
        for herd, size, end in zip(self._herds, sizes, np.cumsum(sizes), strict=True):
            herd.tracker.tuning["weights"] = weights
            links, own = slice(shift * size, (shift + 1) * size), slice(end - size, end)
            herd.play(links, self._pool, decisions[own], lessons[own], LESSON_GAP)
        return decisions, lessons

    def _learn_corrections(self) -> float:
        rows = self._lessons.draw()
        lessons, tuning = rows.numpy().view(LESSON)[:, 0], self._herds[0].tracker.tuning
        return _descend(
            self.network.correct,
            rows[:, :INPUTS],
            lambda *arrays: correction_gradients(lessons, tuning, *arrays),
            self._correcting,
        )

    def _criticise(self, decisions: np.ndarray) -> np.ndarray:
        inputs = _as_rows(decisions)[:, :SPACE]
        with torch.no_grad():
            values = torch.cat([self.critic(part) for part in inputs.split(BATCH)])
        advantages = np.empty(decisions.shape, np.float32)
        find_advantages(decisions, values.numpy().reshape(decisions.shape), TRACE, advantages)
        kept = slice(np.random.randint(RETURN_GAP), None, RETURN_GAP)
        columns = values + torch.from_numpy(advantages.ravel()), _as_rows(decisions)[:, -1]
        self._returns.add(torch.column_stack([inputs[kept], *(each[kept] for each in columns)]))
        for _ in range(12):
            rows = self._returns.draw()
            errors = (self.critic(rows[:, :SPACE]) - rows[:, -2]) * rows[:, -1]
            self._criticising[0].zero_grad()
            nn.functional.huber_loss(errors, torch.zeros_like(errors), delta=30).backward()
            self._criticising[0].step()
        return advantages

    def _learn_boldness(self, decisions: np.ndarray, advantages: np.ndarray, barrier: float):
        """Each batch takes a few turns of every link."""
        rows, batches = _as_rows(decisions), decisions.size // DECISION_BATCH
        for first in range(batches):
            own = decisions.ravel()[first::batches], advantages.ravel()[first::batches]
            _descend(
                self.network.dare,
                rows[first::batches, :INPUTS],
                lambda *arrays, own=own: boldness_gradients(*own, barrier, *arrays),
                self._daring,
            )


def _as_rows(records: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(records.reshape(-1, 1).view(np.float32))


def _descend(forward, inputs: torch.Tensor, find_gradients, optimisers: list):
    """One step. `find_gradients(outputs, gradients)` fills the latter; its result is returned."""
    with torch.autocast("cpu", torch.bfloat16):
        outputs = forward(inputs)
    gradients = torch.empty(outputs.shape)
    result = find_gradients(outputs.detach().float().numpy(), gradients.numpy())
    for each in optimisers:
        each.zero_grad()
    outputs.backward((gradients / len(inputs)).bfloat16())
    for each in optimisers:
        nn.utils.clip_grad_norm_(each.param_groups[0]["params"], 1.0)
        each.step()
    return result
