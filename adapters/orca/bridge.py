"""Follows an access point's stations, and turns decisions into retry chains and probes."""

from collections.abc import Collection
from dataclasses import dataclass

from linkpilot.adapters.bridging import Account, Batch, Notify, ServerWatch
from linkpilot.adapters.orca import wire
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
    safest: int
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
        self._reporting: set[tuple[str, str]] = set()  # (phy, interface)
        self._started: set[tuple[str, str]] = set()  # those of them that this bridge turned on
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
            case wire.Interface():
                self._note_interface(event)
            case wire.Station() if self.is_greeted and not self._is_releasing:
                self._admit(event)
            case wire.Departure(phy, mac) if self._link(phy, mac):
                del self._links[wire.link_id(mac)]
                self._batch.links.pop(wire.link_id(mac), None)
                self.held.pop(mac, None)
            case wire.ModeEcho(mac, "auto") if mac in self.held:
                self._note_auto(mac)
            case wire.Refusal(reason) if reason not in self._refusals:
                self._refusals.add(reason)
                self._notify(f"the access point refused a command: {reason!r}")

    def refresh(self) -> None:
        """One step, for the stations that were sent something since the last."""
        batch, self._batch = self._batch, Batch(time_s=self._batch.time_s)
        if not batch.links:
            return
        try:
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
        self._commands = [wire.report_status(*each, on=False) for each in self._started]
        self._hand_back()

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
        if not self._link(station.phy, station.mac):
            self._notify(f"following {station.mac}, which has {len(allowed)} rates")
        safest = min(allowed, key=lambda arm: table.rates[arm].threshold_db)
        self._links[wire.link_id(station.mac)] = _Link(station, allowed, safest)
        if station.is_manual and not self._settings.shadow:
            self.held[station.mac] = station  # as a bridge that was killed leaves it
        self._ask_for_status(station)

    def _ask_for_status(self, station: wire.Station) -> None:
        if (interface := (station.phy, station.interface)) not in self._reporting:
            self._reporting.add(interface)
            self._started.add(interface)
            self._commands.append(wire.report_status(*interface, on=True))

    def _note_interface(self, interface: wire.Interface) -> None:
        if interface.reports_status:
            self._reporting.add(interface[:2])
            return
        self._reporting.discard(interface[:2])
        self._started.discard(interface[:2])
        # Another client may have turned it off, and chains would then never change.
        for link in () if self._is_releasing else self._links.values():
            self._ask_for_status(link.station)

    def _note_auto(self, mac: str) -> None:
        link = self._links.get(wire.link_id(mac))
        if link is None or link.chain is None:
            del self.held[mac]
        else:
            link.chain = None  # not at our request, so the next advice takes it again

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
                self._pilot.set_allowed_arms(settings.profile, link_id, arms, cell=settings.cell)
                link.is_registered = True

    def _apply(self, link: _Link, arm: int, fallback: int, exploring: bool) -> None:
        assert self._table
        if not {arm, fallback} <= link.allowed:  # the link expired, and came back with every arm
            link.is_registered = False
            return
        if not exploring:
            link.advised = arm
        if self._settings.shadow or link.advised is None:
            return
        table, station = self._table, link.station
        if link.chain is None:
            self.held[station.mac] = station
            self._commands.append(wire.set_mode(station, "manual"))
        arms = table.retry_chain(link.advised, fallback, link.safest, link.allowed)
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
