"""A drop-in for Sionna's `OuterLoopLinkAdaptation`. Needs the `sionna` extra.

The arms come from the `PHYAbstraction` that it is given, the same tables that OLLA consults.
"""

import secrets
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray

from linkpilot.api import InvalidError, Measurements, Outcomes, Pilot, Profile
from linkpilot.api.columns import Floats, Ints

_ACK, _NACK = 1, 0
_UNSCHEDULED_MCS = 0  # what OLLA returns
_NONE = -1
_CURVE_STEP_DB = 0.05
# Sionna's curves differ in steepness, so each is placed by its foot, where a link operates.
_FOOT_TBLER = 0.1
_HALF_TO_FOOT_DB = 0.5


class _Table(NamedTuple):
    """One MCS table of one channel, as a profile. An MCS with no error curve is not an arm."""

    profile: Profile
    mcs_of_arm: Ints


class _Sent(NamedTuple):
    """Each user's latest transmission, as of some slot."""

    table: Ints  # its place among the tables in use
    arm: Ints
    time_s: Floats

    def copy(self) -> "_Sent":
        return _Sent(self.table.copy(), self.arm.copy(), self.time_s.copy())


class LinkAdaptation:
    """Chooses each user's MCS. Call it once a slot, with OLLA's arguments.

    `pilot` is an `Engine` or a `Client`. `feedback_delay_slots` is the age of the feedback that a
    call brings: 1 in Sionna's examples, where it comes from the slot before. OLLA does not need
    it, but here an ACK is credited to the MCS that earned it.
    """

    def __init__(
        self,
        phy_abstraction: Any,
        num_ut: int,
        bler_target: float = 0.1,
        *,
        pilot: Pilot,
        batch_size: int | Sequence[int] | None = None,
        slot_s: float = 0.0005,
        feedback_delay_slots: int = 1,
    ) -> None:
        if not slot_s > 0:
            raise InvalidError(f"slot_s must be above 0, not {slot_s}")
        if feedback_delay_slots < 1:
            raise InvalidError(
                f"feedback_delay_slots must be 1 or more, not {feedback_delay_slots}"
            )
        self.name = f"sionna-{secrets.token_hex(4)}"  # of its cell, and the start of its profiles'
        self._phy, self._pilot, self._slot_s = phy_abstraction, pilot, slot_s
        batch = () if batch_size is None else np.atleast_1d(batch_size).tolist()
        self._shape = (*batch, num_ut)
        self._tables: dict[tuple[int, int], _Table] = {}
        self._in_flight: deque[_Sent] = deque(maxlen=feedback_delay_slots)
        self._slot = 0
        self.bler_target = bler_target
        self.reset()
        # The pilot is no tensor code, so torch.compile must not trace into it.
        self._untraced_step = torch.compiler.disable(self._step)

    def __call__(
        self,
        num_allocated_re: torch.Tensor,
        harq_feedback: torch.Tensor | None = None,
        sinr_eff: torch.Tensor | None = None,
        mcs_table_index: int | torch.Tensor = 1,
        mcs_category: int | torch.Tensor = 0,
    ) -> torch.Tensor:
        """All tensors are [..., num_ut], and so is the MCS returned.

        `harq_feedback` is 1 for an ACK, 0 for a NACK and -1 for none. `sinr_eff` is linear, and
        0 for no report: pass each report once. A user with no resource elements gets MCS 0.
        """
        return self._untraced_step(
            num_allocated_re, harq_feedback, sinr_eff, mcs_table_index, mcs_category
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.reset()

    @property
    def bler_target(self) -> float:
        """The profiles' `max_outage`. Changing it keeps what was learnt."""
        return self._bler_target

    @bler_target.setter
    def bler_target(self, target: float) -> None:
        if not 0 < target < 1:
            raise InvalidError(f"bler_target must lie between 0 and 1, not {target}")
        self._bler_target = float(target)
        for table in self._tables.values():
            self._put(table)

    def reset(self) -> None:
        """Forget every user, and leave no profile or link with the pilot."""
        while self._tables:
            self._pilot.delete_profile(self._tables.popitem()[1].profile.name)
        nothing = np.full(np.prod(self._shape), _NONE)
        self._in_flight.clear()
        self._in_flight.append(_Sent(nothing, nothing, np.zeros(len(nothing))))

    def _step(self, elements: Any, harq: Any, sinr: Any, table_index: Any, category: Any) -> Any:
        allocated = self._column("num_allocated_re", elements)
        feedback = self._column("harq_feedback", -1 if harq is None else harq)
        reported = self._column("sinr_eff", 0.0 if sinr is None else sinr)
        table_of_user = self._table_of_each_user(
            self._column("mcs_table_index", table_index),
            self._column("mcs_category", category),
            allocated,
        )
        now_s = self._slot * self._slot_s
        answered = self._in_flight[0]
        sent = self._in_flight[-1].copy()
        mcs = np.full(len(allocated), _UNSCHEDULED_MCS, np.int64)
        for place, table in enumerate(self._tables.values()):
            users = np.flatnonzero((table_of_user == place) & (allocated > 0))
            arms = self._pilot.step(
                table.profile.name,
                users,
                outcomes=_outcomes(answered, feedback, answered.table == place),
                measurements=self._reports(reported, table_of_user == place, now_s),
                time_s=now_s,
                cell=self.name,
            ).arm
            sent.table[users], sent.arm[users], sent.time_s[users] = place, arms, now_s
            mcs[users] = table.mcs_of_arm[arms]
        self._in_flight.append(sent)
        self._slot += 1
        return torch.from_numpy(mcs.reshape(self._shape)).to(self._phy.device)

    def _column(self, name: str, value: Any) -> NDArray[Any]:
        array = torch.as_tensor(value).numpy(force=True)
        try:
            return np.broadcast_to(array, self._shape).ravel()
        except ValueError:
            raise InvalidError(
                f"{name} has shape {array.shape}, but batch_size and num_ut give {self._shape}"
            ) from None

    def _reports(self, sinr: Floats, among: NDArray[np.bool_], now_s: float) -> Measurements:
        users = np.flatnonzero(among & (sinr > 0))
        taken_s = now_s - len(self._in_flight) * self._slot_s
        return Measurements(users, 10 * np.log10(sinr[users]), time_s=taken_s)

    def _table_of_each_user(self, index: Ints, category: Ints, allocated: Ints) -> Ints:
        """A table is read when first scheduled, for the median allocation of that slot."""
        places = np.full(len(index), _NONE)
        for place, key in enumerate(self._tables):
            places[(index == key[0]) & (category == key[1])] = place
        while (unknown := np.flatnonzero((places == _NONE) & (allocated > 0))).size:
            key = int(index[unknown[0]]), int(category[unknown[0]])
            users = (index == key[0]) & (category == key[1])
            elements = int(np.median(allocated[users & (allocated > 0)]))
            table = _read_table(self._phy, self.name, *key, elements)
            self._put(table)
            places[users] = len(self._tables)
            self._tables[key] = table
        return places

    def _put(self, table: _Table) -> None:
        self._pilot.put_profile(replace(table.profile, max_outage=self._bler_target))


def _outcomes(sent: _Sent, feedback: Ints, among: NDArray[np.bool_]) -> Outcomes:
    users = np.flatnonzero(among & ((feedback == _ACK) | (feedback == _NACK)))
    acks = (feedback[users] == _ACK).astype(np.int64)
    return Outcomes(users, sent.arm[users], acks, 1 - acks, time_s=sent.time_s[users])


def _read_table(phy: Any, owner: str, index: int, category: int, elements: int) -> _Table:
    """Each MCS's block size and error curve at this many resource elements."""
    if index not in phy.bler_table["category"].get(category, {}).get("index", {}):
        raise InvalidError(
            f"the PHYAbstraction has no curves for mcs_table_index {index}, mcs_category {category}"
        )
    known = np.array(sorted(phy.bler_table["category"][category]["index"][index]["MCS"]))
    lowest_db, highest_db, _ = phy.snr_db_interp_min_max_delta
    sinr_db = np.arange(lowest_db, highest_db, _CURVE_STEP_DB)
    bits, tbler = _sweep(phy, known, sinr_db, index, category, elements)
    reliable = tbler <= _FOOT_TBLER
    usable = reliable.any(axis=1)
    if not usable.any():
        raise InvalidError(f"no MCS of table {index} gets through in {elements} resource elements")
    profile = Profile(
        name=f"{owner}-table{index}-category{category}",
        rates=(bits.max(axis=1) / elements)[usable].tolist(),
        labels=[f"MCS {mcs}" for mcs in known[usable]],
        thresholds_db=(sinr_db[reliable.argmax(axis=1)] - _HALF_TO_FOOT_DB)[usable].tolist(),
        seed=0,
    )
    return _Table(profile, known[usable])


def _sweep(
    phy: Any, mcs: Ints, sinr_db: Floats, index: int, category: int, elements: int
) -> tuple[Ints, Floats]:
    """Decoded bits and the transport block's error rate, each as [mcs, sinr]."""
    grid = torch.ones((len(mcs), len(sinr_db)), dtype=torch.int32, device=phy.device)
    bits, _, _, tbler, _ = phy(
        grid * torch.tensor(mcs[:, None], dtype=torch.int32, device=phy.device),
        sinr_eff=grid * torch.tensor(10 ** (sinr_db / 10), device=phy.device),
        num_allocated_re=grid * elements,
        mcs_table_index=index,
        mcs_category=category,
    )
    return bits.numpy(force=True), tbler.numpy(force=True)
