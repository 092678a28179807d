"""Administrative calls as data: what to send, and how to read the reply.

`Pilot` documents the arguments.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from google.protobuf.message import Message

from linkpilot.api.admin_codec import decode, decode_profile, encode_profile
from linkpilot.api.client.fallbacks import Fallbacks
from linkpilot.api.columns import arm_list, link_id
from linkpilot.api.errors import InvalidError
from linkpilot.api.limits import MAX_PAGE, USUAL_PAGE, check_name
from linkpilot.api.links import LinkDetail, LinkPage
from linkpilot.api.profile import Profile
from linkpilot.v1 import admin_pb2

Result = TypeVar("Result")


@dataclass(frozen=True)
class Call(Generic[Result]):
    rpc: str
    request: Message
    read: Callable[[Any, Fallbacks], Result]
    cell: str | None = None
    limited_profile: str | None = None  # `read` needs this profile, to rank a link's allowed arms


def put_profile(profile: Profile) -> Call[Profile]:
    """Create a profile, or change its targets and weights. Returns it expanded."""
    request = admin_pb2.PutProfileRequest(profile=encode_profile(profile))
    return Call("PutProfile", request, _read_profile)


def get_profile(name: str) -> Call[Profile]:
    check_name("the profile's name", name)
    return Call("GetProfile", admin_pb2.GetProfileRequest(name=name), _read_profile)


def list_profiles() -> Call[list[Profile]]:
    """Profiles that were put, and presets in use."""
    return Call("ListProfiles", admin_pb2.ListProfilesRequest(), _read_profiles)


def delete_profile(name: str) -> Call[None]:
    """Delete a profile and all its links."""
    check_name("the profile's name", name)
    request = admin_pb2.DeleteProfileRequest(name=name)
    return Call("DeleteProfile", request, lambda _, fallbacks: fallbacks.forget_profile(name))


def get_link(profile: str, link: int, *, cell: str = "") -> Call[LinkDetail]:
    """Explain a link: its outage so far, and each arm's count, estimate, bounds and share."""
    request = admin_pb2.GetLinkRequest(**_link(profile, link, cell))
    return Call("GetLink", request, lambda reply, _: decode(LinkDetail, reply.link), cell)


def list_links(
    profile: str | None = None,
    *,
    cell: str | None = None,
    page_size: int = USUAL_PAGE,
    page_token: str = "",
    worst_first: bool = False,
) -> Call[LinkPage]:
    """List links, of every profile or cell where that is None."""
    check_name("the profile's name", profile or "")
    check_name("cell", cell or "")
    request = admin_pb2.ListLinksRequest(
        profile=profile,
        cell=cell,
        page_size=min(max(int(page_size), 0), MAX_PAGE),
        page_token=page_token,
        worst_first=worst_first,
    )
    return Call("ListLinks", request, lambda reply, _: decode(LinkPage, reply), cell)


def reset_link(profile: str, link: int, *, cell: str = "") -> Call[None]:
    """Forget what a link has learnt. Its allowed arms stay."""
    request = admin_pb2.ResetLinkRequest(**_link(profile, link, cell))
    return Call(
        "ResetLink",
        request,
        lambda _, fallbacks: fallbacks.note_reset(cell, profile, request.link),
        cell,
    )


def delete_link(profile: str, link: int, *, cell: str = "") -> Call[None]:
    request = admin_pb2.DeleteLinkRequest(**_link(profile, link, cell))

    def forget(_: Any, fallbacks: Fallbacks) -> None:
        fallbacks.note_reset(cell, profile, request.link)
        fallbacks.note_allowed(cell, profile, request.link, None)

    return Call("DeleteLink", request, forget, cell)


def set_allowed_arms(
    profile: str, link: int, arms: Sequence[int] | None, *, cell: str = ""
) -> Call[None]:
    """Hold a link to these arms, or to all with None. Creates the link if need be."""
    request = admin_pb2.SetAllowedArmsRequest(**_link(profile, link, cell))
    allowed = None if arms is None else arm_list(arms)
    if allowed == []:
        raise InvalidError("a link needs at least one allowed arm; None allows all")
    if allowed:
        request.allowed.arms.extend(allowed)
    return Call(
        "SetAllowedArms",
        request,
        lambda _, fallbacks: fallbacks.note_allowed(cell, profile, request.link, allowed),
        cell,
        limited_profile=profile if allowed else None,
    )


def _link(profile: str, link: int, cell: str) -> dict[str, Any]:
    check_name("the profile's name", profile)
    check_name("cell", cell)
    return {"profile": profile, "link": link_id(link), "cell": cell}


def _read_profile(reply: Any, fallbacks: Fallbacks) -> Profile:
    profile = decode_profile(reply.profile)
    fallbacks.note_profile(profile)
    return profile


def _read_profiles(reply: Any, fallbacks: Fallbacks) -> list[Profile]:
    profiles = list(map(decode_profile, reply.profiles))
    for profile in profiles:
        fallbacks.note_profile(profile)
    return profiles
