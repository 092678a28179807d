"""Administration over gRPC: decode, call the Engine, encode."""

from linkpilot.api.admin_codec import decode_profile, encode, encode_profile
from linkpilot.api.limits import MAX_ARMS, check_limit
from linkpilot.service.engine import Engine
from linkpilot.v1 import admin_pb2 as pb

_LARGEST_PROFILE_BYTES = 200 * MAX_ARMS


class AdminServicer:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    async def PutProfile(self, request: pb.PutProfileRequest) -> pb.PutProfileResponse:
        given = request.profile
        check_limit("arms", max(len(given.rates), len(given.labels)), MAX_ARMS)
        check_limit("bytes in a profile", given.ByteSize(), _LARGEST_PROFILE_BYTES)
        stored = self._engine.put_profile(decode_profile(given))
        return pb.PutProfileResponse(profile=encode_profile(stored))

    async def GetProfile(self, request: pb.GetProfileRequest) -> pb.GetProfileResponse:
        return pb.GetProfileResponse(profile=encode_profile(self._engine.get_profile(request.name)))

    async def ListProfiles(self, request: pb.ListProfilesRequest) -> pb.ListProfilesResponse:
        return pb.ListProfilesResponse(profiles=map(encode_profile, self._engine.list_profiles()))

    async def DeleteProfile(self, request: pb.DeleteProfileRequest) -> pb.DeleteProfileResponse:
        self._engine.delete_profile(request.name)
        return pb.DeleteProfileResponse()

    async def GetLink(self, request: pb.GetLinkRequest) -> pb.GetLinkResponse:
        detail = self._engine.get_link(request.profile, request.link, cell=request.cell)
        return pb.GetLinkResponse(link=encode(pb.LinkDetail, detail))

    async def ListLinks(self, request: pb.ListLinksRequest) -> pb.ListLinksResponse:
        given = {field.name: value for field, value in request.ListFields()}
        return encode(pb.ListLinksResponse, self._engine.list_links(**given))

    async def ResetLink(self, request: pb.ResetLinkRequest) -> pb.ResetLinkResponse:
        self._engine.reset_link(request.profile, request.link, cell=request.cell)
        return pb.ResetLinkResponse()

    async def DeleteLink(self, request: pb.DeleteLinkRequest) -> pb.DeleteLinkResponse:
        self._engine.delete_link(request.profile, request.link, cell=request.cell)
        return pb.DeleteLinkResponse()

    async def SetAllowedArms(self, request: pb.SetAllowedArmsRequest) -> pb.SetAllowedArmsResponse:
        check_limit("allowed arms", len(request.allowed.arms), MAX_ARMS)
        arms = request.allowed.arms if request.HasField("allowed") else None
        self._engine.set_allowed_arms(request.profile, request.link, arms, cell=request.cell)
        return pb.SetAllowedArmsResponse()
