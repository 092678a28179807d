"""Callers that know exactly what a server must hold after any kill."""

import random
from contextlib import suppress

import numpy as np

from linkpilot.api import Client, Outcomes, Profile
from linkpilot.api.errors import NotFoundError
from linkpilot.api.paging import all_links

# A controller alternates between them, so that a cell's tables must agree with each other too.
PROFILES = (
    Profile(name="tracked", preset="nr-table2"),
    Profile(name="plain", preset="nr-table2", policy="param-ucb-m"),
)
_LINKS_PER_CONTROLLER = 200
_CELLS = 2
_EDITED_LINKS = 8


class Controller:
    """Each request reports one ACK for each of its links."""

    def __init__(self, number: int) -> None:
        self._cell = f"cell-{number % _CELLS}"
        self.sent = 0
        self._source = f"controller-{number}"
        self._stored = 0
        self._links = number * _LINKS_PER_CONTROLLER + np.arange(_LINKS_PER_CONTROLLER)

    def act(self, client: Client) -> None:
        self.sent += 1
        self._send(client, self.sent)

    def resend(self, client: Client) -> int:
        """Repeat all that a kill may have lost. Returns how many the server took as new."""
        sequences = range(self._stored + 1, self.sent + 1)
        return sum(not self._send(client, sequence) for sequence in sequences)

    def miscounted(self, acks: dict[tuple[str, int], int]) -> int:
        """Links that have not counted each request exactly once."""
        wrong = 0
        for turn, profile in enumerate(PROFILES):
            expected = len(range(turn + 1, self.sent + 1, len(PROFILES)))
            wrong += sum(
                acks.get((profile.name, link), 0) != expected for link in self._links.tolist()
            )
        return wrong

    def settle(self) -> None:
        """All that was sent so far is known to be stored."""
        self._stored = self.sent

    def _send(self, client: Client, sequence: int) -> bool:
        return client.step(
            PROFILES[(sequence - 1) % len(PROFILES)].name,
            self._links,
            outcomes=Outcomes(self._links, arm=0, acks=1),
            cell=self._cell,
            source=self._source,
            sequence=sequence,
        ).duplicate


def acks_by_link(client: Client) -> dict[tuple[str, int], int]:
    return {(each.profile, each.link): each.acks for each in all_links(client)}


class Administrator:
    """Changes profiles and links at random, and remembers each change that was acknowledged."""

    _CELL = "cell-0"
    _PROFILE = Profile(name="edited", rates=tuple(range(1, 17)))

    def __init__(self, seed: int) -> None:
        self.acknowledged = 0
        self._random = random.Random(seed)
        # While a change is unanswered, the server may hold it or not.
        self._possible: dict[int | str, list[object]] = {}

    def act(self, client: Client) -> None:
        if not self.acknowledged:
            client.put_profile(self._PROFILE)
        elif self._random.random() < 0.3:
            self._change_profile(client, f"profile-{self._random.randrange(4)}")
        else:
            self._change_link(client, self._random.randrange(_EDITED_LINKS))
        self.acknowledged += 1

    def lost_changes(self, client: Client) -> int:
        lost = 0
        for subject, possible in self._possible.items():
            found = self._look_up(client, subject)
            lost += found not in possible
            possible[:] = [found]
        return lost

    def _change_profile(self, client: Client, name: str) -> None:
        possible = self._possible.setdefault(name, [None])
        if possible != [None] and self._random.random() < 0.3:
            possible.append(None)
            client.delete_profile(name)
        else:
            max_outage = self._random.uniform(0.01, 0.5)
            possible.append(max_outage)
            client.put_profile(Profile(name=name, rates=(1, 2), max_outage=max_outage))
        del possible[:-1]

    def _change_link(self, client: Client, link: int) -> None:
        possible = self._possible.setdefault(link, [None])
        where = (self._PROFILE.name, link)
        if possible != [None] and self._random.random() < 0.3:
            possible.append(None)
            client.delete_link(*where, cell=self._CELL)
        else:
            arms = tuple(sorted(self._random.sample(range(len(self._PROFILE.rates)), 5)))
            possible.append(arms)
            client.set_allowed_arms(*where, arms, cell=self._CELL)
        del possible[:-1]

    def _look_up(self, client: Client, subject: int | str) -> object:
        with suppress(NotFoundError):
            if isinstance(subject, str):
                return client.get_profile(subject).max_outage
            detail = client.get_link(self._PROFILE.name, subject, cell=self._CELL)
            return tuple(arm.arm for arm in detail.arms if arm.allowed)
        return None
