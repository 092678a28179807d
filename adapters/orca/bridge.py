"""Follows an access point's stations, and turns decisions into retry chains and probes."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field

from linkpilot.adapters.bridging import Account, Batch, Notify, ServerWatch
from linkpilot.adapters.orca import wire
from linkpilot.adapters.orca.amsdu import AmsduLimit
from linkpilot.adapters.orca.rates import RateTable
from linkpilot.api import InvalidError, Kind, NotFoundError, Pilot, UnavailableError

_TRIES = 2  # per stage, so that one collision does not slow a frame down


@dataclass(frozen=True, kw_only=True)
class Settings:
    profile: str = "orca"
    cell: str = ""
    max_outage: float = 0.1
    shadow: bool = False
    only: Collection[str] = ()  # MAC addresses; none means every station


@dataclass
class _Link:
    station: wire.Station
    allowed: frozenset[int]  # arms
    amsdu: AmsduLimit
    is_manual: bool  # as the kernel last said
    retry_arms: dict[int, list[int]] = field(default_factory=dict)  # by a chain's first arm
    is_registered: bool = False  # the server knows its allowed arms
    advised: int | None = None
    chain: str | None = None  # the last one sent, while the station is in manual mode


class Bridge:
    """Feed it lines, call `refresh` now and then, and send what `take_commands` returns."""

    def __init__(self, pilot: Pilot, settings: Settings, notify: Notify) -> None:
        self.account = Account()
        self.is_greeted = False
        self.held: dict[str, wire.Station] = {}  # by MAC, until the kernel confirms auto
        self._pilot, self._settings, self._notify = pilot, settings, notify
        self._watch = ServerWatch(self.account, notify)
        self._groups: dict[int, wire.Group] = {}
        self._table: RateTable | None = None
        self._has_profile = False
        self._links: dict[int, _Link] = {}  # by MAC address, as a number
        self._limited: set[int] = set()  # links that the server may hold to their allowed arms
        self._wanted = frozenset({"txs"} if settings.shadow else {"txs", "stats"})
        # Kinds of line by (phy, interface): those found on, and those that this bridge turned on.
        self._found_on: dict[tuple[str, str], frozenset[str]] = {}
        self._started: dict[tuple[str, str], frozenset[str]] = {}
        self._is_releasing = False
        self._refusals: set[str] = set()
        self._batch = Batch()
        self._commands: list[str] = []

    def observe(self, line: str) -> None:
        try:
            event = wire.parse(line)
        except ValueError:
            self.account.malformed_reports += 1
            return
        match event:
            case wire.Status():
                self._credit(event)
            case wire.Version(major):
                self._greet(major)
            case wire.Group():
                self._groups[event.number] = event
            case wire.RateSuccess(phy, mac, rate, chance) if link := self._link(phy, mac):
                link.amsdu.success[rate] = chance
            case wire.Ranking(phy, mac) if link := self._link(phy, mac):
                self._note_ranking(link, event)
            case wire.Interface(phy, name, monitored):
                self._found_on[phy, name] = monitored
            case wire.StopEcho():
                self._note_stop(event)
            case wire.Station() if self.is_greeted and not self._is_releasing:
                self._admit(event)
            case wire.Departure(phy, mac) if self._link(phy, mac):
                del self._links[wire.link_id(mac)]
                self._batch.links.pop(wire.link_id(mac), None)
                self.held.pop(mac, None)
            case wire.ModeEcho():
                self._note_mode(event)
            case wire.Refusal(reason) if reason not in self._refusals:
                self._refusals.add(reason)
                self._notify(f"the access point refused a command: {reason!r}")

    def refresh(self) -> None:
        """One step, for the stations that were sent something since the last."""
        batch, self._batch = self._batch, Batch(time_s=self._batch.time_s)
        try:
            self._lift_limits(self._limited - self._links.keys())
            if not batch.links:
                return
            self._register(batch)
            decisions = batch.send(self._pilot, self._settings.profile, self._settings.cell)
        except (UnavailableError, NotFoundError) as error:
            self._has_profile = False  # a server that restarts without state has lost it
            self._hand_back()
            self._watch.missed(error)
            return
        self._watch.answered()
        columns = decisions.arm.tolist(), decisions.fallback.tolist(), decisions.exploring.tolist()
        for link_id, *decision in zip(batch.links, *columns, strict=True):
            self._apply(self._links[link_id], *decision)

    def release(self) -> None:
        """Leave the access point as it was found."""
        self._is_releasing = True
        self._commands = [
            wire.monitor(*interface, kinds, on=False) for interface, kinds in self._started.items()
        ]
        self._hand_back()

    def leave_server(self) -> None:
        """Lifts every limit, since a link that has one never expires."""
        try:
            self._lift_limits(self._limited.copy())
        except UnavailableError as error:
            self._notify(
                f"the server keeps the allowed arms of {len(self._limited)} links: {error}"
            )

    @property
    def is_released(self) -> bool:
        return not (self.held or self._started)

    def take_commands(self) -> list[str]:
        commands, self._commands = self._commands, []
        return commands

    def _greet(self, major: int) -> None:
        # Commands differ between versions, and the kernel does not check all their arguments.
        if major != wire.API_VERSION:
            raise InvalidError(
                f"the access point has version {major} of ORCA's API, not {wire.API_VERSION}"
            )
        self.is_greeted = True

    def _link(self, phy: str, mac: str) -> _Link | None:
        link = self._links.get(wire.link_id(mac))
        return link if link and link.station.phy == phy else None

    def _admit(self, station: wire.Station) -> None:
        if self._settings.only and station.mac not in self._settings.only:
            return
        table = self._table = self._table or RateTable(self._groups.values())
        allowed = frozenset(table.arms[rate] for rate in station.rates if rate in table.arms)
        if not allowed:
            return
        if (earlier := self.held.get(station.mac)) and earlier.phy != station.phy:
            self._commands.append(wire.set_mode(earlier, "auto"))
        if not (known := self._link(station.phy, station.mac)):
            self._notify(f"following {station.mac}, which has {len(allowed)} rates")
        link = _Link(station, allowed, known.amsdu if known else AmsduLimit(), station.is_manual)
        self._links[wire.link_id(station.mac)] = link
        # Nothing announces a new interface, which starts with monitoring off, but its stations.
        self._monitor(station.phy, station.interface)
        link.amsdu.forget()
        if station.is_manual and not self._settings.shadow:
            self.held[station.mac] = station  # as a bridge that was killed leaves it
        if station.mac in self.held:
            self._give_to_minstrel(link)

    def _monitor(self, phy: str, interface: str) -> None:
        if ours := self._wanted - self._found_on.get((phy, interface), frozenset()):
            self._started[phy, interface] = ours
        self._commands.append(wire.monitor(phy, interface, self._wanted, on=True))

    def _note_stop(self, echo: wire.StopEcho) -> None:
        interface = echo.phy, echo.interface
        self._found_on[interface] = self._found_on.get(interface, frozenset()) - echo.stopped
        if self._is_releasing:
            self._started.pop(interface, None)
        elif any(
            interface == (each.station.phy, each.station.interface) for each in self._links.values()
        ):
            self._monitor(*interface)  # another client stopped it, and chains would never change

    def _note_mode(self, echo: wire.ModeEcho) -> None:
        link = self._link(echo.phy, echo.mac)
        if link:
            link.is_manual = echo.mode == "manual"
        if echo.mode != "auto" or echo.mac not in self.held:
            return
        if link and link.chain:
            link.chain = None  # not at our request, so the next advice takes it again
        elif self.held[echo.mac].phy == echo.phy:
            del self.held[echo.mac]

    def _note_ranking(self, link: _Link, ranking: wire.Ranking) -> None:
        assert self._table
        link.amsdu.update(ranking, self._table, link.is_manual)
        if link.chain and link.amsdu.is_outdated:
            self._give_to_minstrel(link)

    def _give_to_minstrel(self, link: _Link) -> None:
        """Until it has set the A-MSDU limit afresh."""
        self.held[link.station.mac], link.chain = link.station, None
        link.amsdu.forget()
        self._commands.append(wire.set_mode(link.station, "auto"))

    def _credit(self, status: wire.Status) -> None:
        self.account.reports += 1
        link = self._link(status.phy, status.mac)
        if not (link and self._table and status.stages and status.frames):
            return
        link_id, rates = wire.link_id(status.mac), self._table.rates
        tries = [self._table.arms.get(rate) for rate, count in status.stages for _ in range(count)]
        if link.advised is not None and tries[0] is not None and not status.is_probe:
            self.account.compare(rates[link.advised].mbps, rates[tries[0]].mbps)
        # Wi-Fi does not combine tries, so each says as much of its rate as a first one.
        kind = Kind.AGGREGATE if status.frames > 1 else Kind.FIRST
        for turn, arm in enumerate(tries, start=1):
            acks = status.acked if turn == len(tries) else 0
            if arm is None:
                self.account.unattributed += status.frames
                continue
            self.account.acks += acks
            self.account.nacks += status.frames - acks
            self._batch.outcomes.append(
                (link_id, arm, acks, status.frames - acks, kind, status.time_s)
            )
        self._batch.links[link_id] = None
        self._batch.time_s = status.time_s

    def _register(self, batch: Batch) -> None:
        settings = self._settings
        if self._table and not self._has_profile:
            self._pilot.put_profile(self._table.profile(settings.profile, settings.max_outage))
            self._has_profile = True
            for link in self._links.values():
                link.is_registered = False
        for link_id in batch.links:
            if not (link := self._links[link_id]).is_registered:
                arms = sorted(link.allowed)
                self._limited.add(link_id)  # first, since a call that times out may still count
                self._pilot.set_allowed_arms(settings.profile, link_id, arms, cell=settings.cell)
                link.is_registered = True

    def _lift_limits(self, links: set[int]) -> None:
        settings = self._settings
        for link_id in links:
            with suppress(NotFoundError):  # the profile has gone, and its links with it
                self._pilot.set_allowed_arms(settings.profile, link_id, None, cell=settings.cell)
            self._limited.remove(link_id)

    def _apply(self, link: _Link, arm: int, fallback: int, exploring: bool) -> None:
        assert self._table
        if not {arm, fallback} <= link.allowed:  # the link was deleted, and has every arm again
            link.is_registered = False
            return
        if not exploring:
            link.advised = arm
        if self._settings.shadow or link.advised is None:
            return
        table, station = self._table, link.station
        if link.chain is None:
            if not link.amsdu.is_settled:
                return
            self.held[station.mac] = station
            self._commands.append(wire.set_mode(station, "manual"))
        if link.advised not in link.retry_arms:
            link.retry_arms[link.advised] = table.retry_arms(link.advised, link.allowed)
        arms = table.retry_chain(link.advised, fallback, link.retry_arms[link.advised])
        chain = wire.set_rates(station, [(table.rates[each].number, _TRIES) for each in arms])
        if chain != link.chain:
            link.chain = chain
            self._commands.append(chain)
        if exploring:
            self._commands.append(wire.set_probe(station, table.rates[arm].number))

    def _hand_back(self) -> None:
        self._commands += [wire.set_mode(station, "auto") for station in self.held.values()]
        for link in self._links.values():
            link.chain = link.advised = None
            link.amsdu.forget()
