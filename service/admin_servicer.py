"""Administration over gRPC: decode, call the Engine, encode."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from linkpilot.api.admin_codec import decode_profile, encode, encode_profile
from linkpilot.api.limits import MAX_ARMS, USUAL_PAGE, check_limit
from linkpilot.service.inspection import LinkCopy
from linkpilot.service.listing import Listing
from linkpilot.service.state.keeper import Keeper
from linkpilot.service.state.records import Edit
from linkpilot.service.turns import Turns
from linkpilot.v1 import admin_pb2 as pb

_QUIET_S = 1.0  # with no step for this long, a listing pauses only to see if one has come
_LARGEST_PROFILE_BYTES = 200 * MAX_ARMS


class AdminServicer:
    def __init__(self, keeper: Keeper) -> None:
        self._keeper, self._engine = keeper, keeper.engine
        self._turns = Turns(serving=True)
        self._explainer = ThreadPoolExecutor(1)  # thousands of arms take a good part of a second

    async def PutProfile(self, request: pb.PutProfileRequest) -> pb.PutProfileResponse:
        given = request.profile
        check_limit("arms", max(len(given.rates), len(given.labels)), MAX_ARMS)
        check_limit("bytes in a profile", given.ByteSize(), _LARGEST_PROFILE_BYTES)
        stored = await self._keeper.put_profile(decode_profile(given))
        return pb.PutProfileResponse(profile=encode_profile(stored))

    async def GetProfile(self, request: pb.GetProfileRequest) -> pb.GetProfileResponse:
        await self._keeper.prepare(None, request.name)
        return pb.GetProfileResponse(profile=encode_profile(self._engine.get_profile(request.name)))

    async def ListProfiles(self, request: pb.ListProfilesRequest) -> pb.ListProfilesResponse:
        await self._keeper.prepare(None, None)
        reply = pb.ListProfilesResponse()
        for profile in self._engine.list_profiles():
            await self._make_way()
            reply.profiles.append(encode_profile(profile))
        return reply

    async def DeleteProfile(self, request: pb.DeleteProfileRequest) -> pb.DeleteProfileResponse:
        await self._keeper.delete_profile(request.name)
        return pb.DeleteProfileResponse()

    async def GetLink(self, request: pb.GetLinkRequest) -> bytes:
        await self._keeper.prepare(request.cell, request.profile)
        link = self._engine.copy_link(request.profile, request.link, request.cell)
        return await asyncio.get_running_loop().run_in_executor(self._explainer, _explained, link)

    async def ListLinks(self, request: pb.ListLinksRequest) -> pb.ListLinksResponse:
        given = {field.name: value for field, value in request.ListFields()}
        profile, cell = given.get("profile"), given.get("cell")
        await self._keeper.prepare(cell, profile)
        listing = Listing(request.page_size or USUAL_PAGE, request.page_token, request.worst_first)
        # No lock: only this thread changes the site.
        for _ in listing.fill(self._engine.site, profile, cell):
            await self._make_way()
        page = listing.page()
        reply = pb.ListLinksResponse(next_page_token=page.next_page_token)
        for link in page.links:
            await self._make_way()
            reply.links.append(encode(pb.LinkSummary, link))
        return reply

    async def _make_way(self) -> None:
        is_quiet = self._engine.site.server_clock_s() - self._engine.stepped_s > _QUIET_S
        await self._turns.make_way(is_quiet)

    async def ResetLink(self, request: pb.ResetLinkRequest) -> pb.ResetLinkResponse:
        await self._keeper.edit(request.cell, Edit("reset", request.profile, request.link))
        return pb.ResetLinkResponse()

    async def DeleteLink(self, request: pb.DeleteLinkRequest) -> pb.DeleteLinkResponse:
        await self._keeper.edit(request.cell, Edit("delete", request.profile, request.link))
        return pb.DeleteLinkResponse()

    async def SetAllowedArms(self, request: pb.SetAllowedArmsRequest) -> pb.SetAllowedArmsResponse:
        check_limit("allowed arms", len(request.allowed.arms), MAX_ARMS)
        arms = list(request.allowed.arms) if request.HasField("allowed") else None
        await self._keeper.edit(request.cell, Edit("allow", request.profile, request.link, arms))
        return pb.SetAllowedArmsResponse()


def _explained(link: LinkCopy) -> bytes:
    """A GetLinkResponse. Arm by arm, since protobuf holds the interpreter for a whole message."""
    detail = link.explain()
    reply = pb.GetLinkResponse(link=encode(pb.LinkDetail, replace(detail, arms=())))
    for arm in detail.arms:
        reply.link.arms.append(encode(pb.ArmDetail, arm))
    return reply.SerializeToString()
