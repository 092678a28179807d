"""Which profile advises the UEs on each MCS table."""

from linkpilot.adapters.bridging import Notify
from linkpilot.adapters.edgeric.mcs_tables import QAM64, TABLES, McsTable, table_of
from linkpilot.api import AccessError, InvalidError, Pilot


class Profiles:
    """The preset of each table, or else the one profile that the operator has named."""

    def __init__(self, named: str | None, notify: Notify) -> None:
        self._named, self._notify = named, notify
        self._by_table = {each: each.preset for each in TABLES if named in (None, each.preset)}
        self._has_fitted = False

    def look_up(self, pilot: Pilot) -> None:
        """Asks the server, once, which table the named profile is for."""
        if self._named is None or self._by_table:
            return
        try:
            self._by_table = {table_of(pilot.get_profile(self._named)): self._named}
        except AccessError:
            self._notify(f"only the admin token can check that {self._named!r} fits the MCS table")
            self._by_table = dict.fromkeys(TABLES, self._named)

    def choose(self, table: McsTable, has_attached: bool) -> str | None:
        """None leaves the UE to the gNB. Raises InvalidError if the cell is on another table."""
        profile = self._by_table.get(table)
        self._has_fitted |= profile is not None
        # Any cell has UEs on qam64: those that are attaching, and those that can do no other.
        is_cells_table = table != QAM64 or (has_attached and not self._has_fitted)
        if profile is None and self._by_table and is_cells_table:
            raise InvalidError(
                f"profile {self._named!r} is for the {next(iter(self._by_table)).name} MCS table,"
                f" but the gNB sends {table.name}: leave --profile out, or name one made of"
                f" {table.preset}"
            )
        return profile
