"""Administration over gRPC: decode, call the Engine, encode."""

import asyncio

from linkpilot.api.admin_codec import decode_profile, encode, encode_profile
from linkpilot.api.limits import MAX_ARMS, MAX_PAGE, USUAL_PAGE, check_limit
from linkpilot.service.state.keeper import Keeper
from linkpilot.service.state.records import Edit
from linkpilot.service.turns import Turns
from linkpilot.v1 import admin_pb2 as pb

_LINKS_PER_PIECE = 16  # of a listing, between which steps go on
_QUIET_S = 1.0  # with no step for this long, a listing need not pause
_LARGEST_PROFILE_BYTES = 200 * MAX_ARMS


class AdminServicer:
    def __init__(self, keeper: Keeper) -> None:
        self._keeper, self._engine = keeper, keeper.engine
        self._turns = Turns()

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
        return pb.ListProfilesResponse(profiles=map(encode_profile, self._engine.list_profiles()))

    async def DeleteProfile(self, request: pb.DeleteProfileRequest) -> pb.DeleteProfileResponse:
        await self._keeper.delete_profile(request.name)
        return pb.DeleteProfileResponse()

    async def GetLink(self, request: pb.GetLinkRequest) -> pb.GetLinkResponse:
        await self._keeper.prepare(request.cell, request.profile)
        detail = self._engine.get_link(request.profile, request.link, cell=request.cell)
        return pb.GetLinkResponse(link=encode(pb.LinkDetail, detail))

    async def ListLinks(self, request: pb.ListLinksRequest) -> pb.ListLinksResponse:
        given = {field.name: value for field, value in request.ListFields()}
        await self._keeper.prepare(given.get("cell"), given.get("profile"))
        reply, wanted = pb.ListLinksResponse(), min(given.get("page_size", USUAL_PAGE), MAX_PAGE)
        while True:
            if not request.worst_first:
                given["page_size"] = min(wanted - len(reply.links), _LINKS_PER_PIECE)
            page = self._engine.list_links(**given)
            for link in page.links:
                await self._make_way()
                reply.links.append(encode(pb.LinkSummary, link))
            reply.next_page_token = given["page_token"] = page.next_page_token
            if len(reply.links) == wanted or not page.next_page_token:
                return reply
            await asyncio.sleep(0)

    async def _make_way(self) -> None:
        self._turns.serving = self._engine.site.server_clock_s() - self._engine.stepped_s < _QUIET_S
        await self._turns.make_way()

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
