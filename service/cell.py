"""A base station or access point: retry records, and for each profile a time and a table."""

from linkpilot.service.clock import Time
from linkpilot.service.retries import Retries
from linkpilot.service.table import Table


class Cell:
    def __init__(self, name: str, server_s: float) -> None:
        self.name = name
        self.retries = Retries()
        self.tables: dict[str, Table] = {}
        # A time outlives its table, so that when an empty table is freed alters no decision.
        self.times: dict[str, Time] = {}
        self.called_s = server_s  # the last step, on the server's clock

    def time_of(self, profile: str, server_s: float) -> Time:
        """As of the profile's last step here."""
        return self.times.get(profile) or Time.starting_at(server_s)
