"""The Engine against a dictionary that does the same slowly."""

from dataclasses import dataclass

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from linkpilot.api import LimitError, NotFoundError, Outcomes, Profile
from linkpilot.service import Engine, Limits

pytestmark = pytest.mark.filterwarnings("ignore::linkpilot.api.RejectedRowsWarning")

ARMS, IDLE_S, MAX_LINKS = 3, 10, 24
LINKS = st.integers(0, 30)
PROFILES = st.sampled_from(["tracker", "param-ucb-m", "ra-klinf-lcb"])
ROWS = st.tuples(LINKS, st.integers(-1, ARMS), st.integers(-1, 3), st.integers(0, 3))


@dataclass
class Link:
    seen_s: float
    acks: int = 0
    nacks: int = 0
    decisions: int = 0
    allowed: frozenset = frozenset(range(ARMS))


class EngineAndModel(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.engine = Engine(Limits(link_idle_s=IDLE_S, max_links=MAX_LINKS))
        self.links, self.applied, self.now_s = {}, {}, 0
        for policy in PROFILES.elements:
            arms = {"rates": [2, 1, 2], "thresholds_db": [5, 0, 6]}
            self.engine.put_profile(Profile(name=policy, policy=policy, **arms))
            self.engine.step(policy, time_s=0)

    def touch(self, profile, link):
        entry = self.links.setdefault((profile, link), Link(self.now_s))
        if self.now_s - entry.seen_s > IDLE_S:
            entry = self.links[profile, link] = Link(self.now_s, allowed=entry.allowed)
        entry.seen_s = self.now_s
        return entry

    def sweep_if_crowded(self, more_links):
        """Idle links of other profiles count towards the limit until they are swept."""
        if self.engine.site.usage.links + more_links > MAX_LINKS:
            list(self.engine.site.sweep())

    @rule(seconds=st.integers(0, 12), sweeps=st.integers(0, 5))
    def wait(self, seconds, sweeps):
        for _ in range(seconds):
            self.now_s += 1
            for profile in PROFILES.elements:
                self.engine.step(profile, time_s=self.now_s)
        self.links = {
            key: link
            for key, link in self.links.items()
            if self.now_s - link.seen_s <= IDLE_S or len(link.allowed) < ARMS
        }
        for _ in range(sweeps):
            self.engine.sweep_a_little()

    @rule(profile=PROFILES, links=st.lists(LINKS), rows=st.lists(ROWS), key=st.integers(0, 9))
    def step(self, profile, links, rows, key):
        repeat = key in self.applied
        rows = self.applied.get(key, rows)
        outcomes = Outcomes(*zip(*rows, strict=True)) if rows else None
        bad = [n for n, (_, arm, acks, _) in enumerate(rows) if not (0 <= arm < ARMS and acks >= 0)]
        good = [row for n, row in enumerate(rows) if n not in bad and sum(row[2:]) and not repeat]
        wanted = {(profile, link) for link in (*links, *(row[0] for row in good))}
        call = {"outcomes": outcomes, "source": "s", "sequence": key, "schedule": 2}
        call["time_s"] = self.now_s
        self.sweep_if_crowded(len(wanted))
        if len(wanted | set(self.links)) > MAX_LINKS:
            with pytest.raises(LimitError):
                self.engine.step(profile, links, **call)
            return
        decisions = self.engine.step(profile, links, **call)
        self.applied[key] = rows
        assert decisions.duplicate == repeat
        assert [each.row for each in decisions.rejected] == ([] if repeat else bad)
        for link, _, acks, nacks in good:
            entry = self.touch(profile, link)
            entry.acks, entry.nacks = entry.acks + acks, entry.nacks + nacks
        for row, link in enumerate(links):
            entry = self.touch(profile, link)
            assert decisions.created[row] == (entry.decisions == 0)
            assert {*decisions.schedule[row], decisions.fallback[row]} <= entry.allowed
            entry.decisions += 1

    @rule(
        profile=PROFILES,
        link=LINKS,
        arms=st.frozensets(st.integers(0, ARMS - 1), min_size=1, max_size=2),
    )
    def allow(self, profile, link, arms):
        self.sweep_if_crowded(1)
        if (profile, link) in self.links or len(self.links) < MAX_LINKS:
            self.engine.set_allowed_arms(profile, link, list(arms))
            self.touch(profile, link).allowed = arms

    @rule(profile=PROFILES, link=LINKS, delete=st.booleans())
    def forget(self, profile, link, delete):
        call = self.engine.delete_link if delete else self.engine.reset_link
        if entry := self.links.pop((profile, link), None):
            call(profile, link)
            if not delete:
                self.touch(profile, link).allowed = entry.allowed
        else:
            with pytest.raises(NotFoundError):
                call(profile, link)

    @invariant()
    def links_agree(self):
        listed = self.engine.list_links().links
        assert {(x.profile, x.link): (x.acks, x.nacks, x.decisions) for x in listed} == {
            key: (x.acks, x.nacks, x.decisions) for key, x in self.links.items()
        }


TestEngineAgainstModel = EngineAndModel.TestCase
TestEngineAgainstModel.settings = settings(
    max_examples=100, derandomize=True, phases=[Phase.generate], deadline=None
)
