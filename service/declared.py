"""Profiles that the settings file declares. They are put at every start, over what is stored."""

from pathlib import Path

import structlog

from linkpilot.api.errors import ConflictError
from linkpilot.service.settings import Settings
from linkpilot.service.state.keeper import Keeper

log = structlog.get_logger()


async def put_declared(keeper: Keeper, settings: Settings, file: Path | None) -> None:
    for profile in settings.profiles:
        stored = keeper.engine.site.catalog.setups.get(profile.name)
        try:
            declared = vars(await keeper.put_profile(profile))
        except ConflictError as error:
            difference = str(error).rpartition(";")[0]  # the advice after it needs a running server
            raise ConflictError(
                f"{file} does not agree with {settings.state}: {difference}. Give it another name; "
                "or, to discard its links, start once without it and delete it"
            ) from None
        if stored and stored.profile != profile:
            was = {key: old for key, old in vars(stored.profile).items() if old != declared[key]}
            log.warning(
                "the settings file overrides a stored profile",
                profile=profile.name,
                was=was,
                now={key: declared[key] for key in was},
            )
