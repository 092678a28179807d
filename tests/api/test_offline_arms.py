"""The arm that a link with no fallback arm gets while the server is silent."""

import asyncio

import pytest

from linkpilot.api import AsyncClient, Client, Outcomes, Profile
from linkpilot.api.presets import PRESET_NAMES, get_preset
from linkpilot.cli.server_process import ServerProcess
from support import eventually, free_address, paused

FALLS_BACK = {"deadline_s": 0.2, "on_miss": "fallback"}
# From the safest: arm 3, which is excluded, then 2, 1 and 0.
UNSORTED = Profile(name="unsorted", rates=[54, 24, 6, 1], excluded_arms=[3])


def step_until_answered(pilot, *arguments, **options):
    eventually(lambda: not pilot.step(*arguments, **options).offline.any())


def offline_arms(server, pilot, *arguments, **options):
    with paused(server):
        decisions = pilot.step(*arguments, **options)
    assert decisions.offline.all()
    return decisions.arm.tolist()


def test_a_preset_needs_no_server():
    with Client(free_address(), **FALLS_BACK) as pilot:
        for name in PRESET_NAMES:
            preset = get_preset(name)
            risks_db = dict(enumerate(preset.thresholds_db))
            usable = risks_db.keys() - set(preset.excluded_arms)
            assert pilot.step(name, [1]).arm[0] == min(usable, key=risks_db.get)


def test_an_unknown_profile_gets_arm_0_only_until_a_server_has_described_it(tmp_path):
    address, config = free_address(), tmp_path / "settings.toml"
    config.write_text("[profiles.unsorted]\nrates = [54, 24, 6]")
    with Client(address, **FALLS_BACK) as pilot:
        with pytest.warns(RuntimeWarning, match="'unsorted'"):
            assert pilot.step("unsorted", [1]).arm == [0]
        with ServerProcess("--listen", address, "--config", config):
            eventually(lambda: pilot._listed_profiles.outcome is not None)
        assert pilot.step("unsorted", [1]).arm == [2]


def test_a_first_step_knows_profiles_that_others_put(server, client):
    async def run():
        async with AsyncClient(server.address, **FALLS_BACK) as pilot:
            with paused(server):
                return await pilot.step("unsorted", [1])

    client.put_profile(UNSORTED)
    client.put_profile(Profile(name="lte", rates=[2, 1]))
    with Client(server.address, **FALLS_BACK) as pilot:
        assert offline_arms(server, pilot, "unsorted", [1]) == [2]
        assert offline_arms(server, pilot, "lte", [1]) == [1]
    assert asyncio.run(run()).arm.tolist() == [2]


def test_a_caller_that_may_only_step_learns_profiles_and_limits():
    tokens = {"LINKPILOT_TOKEN": "s" * 16, "LINKPILOT_ADMIN_TOKEN": "a" * 16}
    with (
        ServerProcess(environment=tokens) as server,
        Client(server.address, token="a" * 16) as admin,
        Client(server.address, token="s" * 16, **FALLS_BACK) as early,
    ):
        admin.put_profile(UNSORTED)
        with Client(server.address, token="s" * 16, **FALLS_BACK) as late:
            assert offline_arms(server, late, "unsorted", [9]) == [2]
        admin.set_allowed_arms("unsorted", 1, [0, 1, 3])
        admin.step("unsorted", outcomes=Outcomes([1, 2], 0, acks=500))
        assert early.step("unsorted", [1, 2]).fallback.tolist() == [0, 0]
        assert offline_arms(server, early, "unsorted", [1, 2, 3], reset=[1, 2]) == [1, 2, 2]
        admin.set_allowed_arms("unsorted", 1, None)
        step_until_answered(early, "unsorted", [1, 2])
        assert offline_arms(server, early, "unsorted", [1], reset=[1]) == [2]


def test_a_clients_own_changes_to_links_count_at_once(server, client):
    client.put_profile(UNSORTED)
    with Client(server.address, **FALLS_BACK) as pilot:
        step_until_answered(pilot, "unsorted", [4, 5, 6], outcomes=Outcomes([4, 5, 6], 0, acks=500))
        for link in (1, 2, 3):
            pilot.set_allowed_arms("unsorted", link, [0, 1, 3])
        pilot.set_allowed_arms("unsorted", 2, None)
        pilot.delete_link("unsorted", 3)
        pilot.reset_link("unsorted", 4)
        step_until_answered(pilot, "unsorted", [6], reset=[5])
        assert offline_arms(server, pilot, "unsorted", range(1, 7)) == [1, 2, 2, 2, 2, 0]


def test_a_profile_that_is_replaced_leaves_no_arms_behind(server, client):
    with Client(server.address, **FALLS_BACK) as pilot:
        pilot.put_profile(UNSORTED)
        step_until_answered(pilot, "unsorted", [1])
        pilot.delete_profile("unsorted")
        pilot.put_profile(Profile(name="unsorted", rates=[2, 1], beams=2))
        assert offline_arms(server, pilot, "unsorted", [1]) == [1]
