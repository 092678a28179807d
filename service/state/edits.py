"""Administrative changes to one link, as values that can be stored first and applied afterwards."""

from linkpilot.service.engine import Engine
from linkpilot.service.state.records import Edit


def check_edit(engine: Engine, cell: str, edit: Edit) -> None:
    """Raise as `apply_edit` would, short of running out of room for a new link."""
    if edit.action == "allow":
        _, table = engine.site.draft(cell, edit.profile)
        table.setup.blocked_except(edit.arms)
    else:
        engine.find_link(edit.profile, edit.link, cell)


def apply_edit(engine: Engine, cell: str, edit: Edit) -> None:
    match edit.action:
        case "reset":
            engine.reset_link(edit.profile, edit.link, cell=cell)
        case "delete":
            engine.delete_link(edit.profile, edit.link, cell=cell)
        case "allow":
            engine.set_allowed_arms(edit.profile, edit.link, edit.arms, cell=cell)
