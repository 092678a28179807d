#include "client.h"

#include "linkpilot/v1/admin.grpc.pb.h"
#include "linkpilot/v1/pilot.grpc.pb.h"

#include <cctype>
#include <cstdio>
#include <cstring>
#include <grpcpp/grpcpp.h>
#include <random>
#include <thread>

namespace linkpilot
{
namespace
{

constexpr std::chrono::milliseconds RETRY_PAUSE{20};
constexpr int MAX_RECONNECT_PAUSE_MS = 500; // gRPC's own grows to two minutes

std::shared_ptr<grpc::Channel>
OpenChannel(const std::string& address)
{
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, MAX_RECONNECT_PAUSE_MS);
    arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, MAX_RECONNECT_PAUSE_MS);
    return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
}

std::string
PercentEncoded(const std::string& text)
{
    std::string encoded;
    for (unsigned char byte : text)
    {
        char escape[4];
        std::snprintf(escape, sizeof escape, "%%%02X", byte);
        bool plain = byte < 128 && (std::isalnum(byte) || std::strchr("-._~", byte));
        encoded += plain ? std::string(1, byte) : escape;
    }
    return encoded;
}

} // namespace

struct Client::Connection
{
    std::string address;
    std::chrono::milliseconds deadline;
    std::shared_ptr<grpc::Channel> channel = OpenChannel(address);
    v1::PilotService::Stub pilot{channel};
    v1::AdminService::Stub admin{channel};

    template <class Stub, class Request, class Response>
    Response Call(Stub& stub,
                  grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Response*),
                  const Request& request,
                  const std::string& cell = "")
    {
        const auto end = std::chrono::system_clock::now() + deadline;
        while (true)
        {
            grpc::ClientContext context;
            context.set_deadline(end);
            context.AddMetadata("linkpilot-cell", PercentEncoded(cell)); // for a load balancer
            Response response;
            const grpc::Status status = (stub.*method)(&context, request, &response);
            if (status.ok())
            {
                return response;
            }
            if (status.error_code() != grpc::StatusCode::UNAVAILABLE ||
                std::chrono::system_clock::now() + 2 * RETRY_PAUSE >= end)
            {
                throw Error("linkpilot at " + address + ": " + status.error_message());
            }
            std::this_thread::sleep_for(RETRY_PAUSE);
        }
    }
};

Client::Client(const std::string& address, std::chrono::milliseconds deadline)
    : m_connection(new Connection{address, deadline})
{
    std::random_device entropy;
    m_id = std::to_string(std::uniform_int_distribution<uint64_t>()(entropy));
}

Client::~Client() = default;

void
Client::PutProfile(const v1::Profile& profile)
{
    v1::PutProfileRequest request;
    *request.mutable_profile() = profile;
    m_connection->Call(m_connection->admin, &v1::AdminService::Stub::PutProfile, request);
}

void
Client::DeleteProfile(const std::string& name)
{
    v1::DeleteProfileRequest request;
    request.set_name(name);
    m_connection->Call(m_connection->admin, &v1::AdminService::Stub::DeleteProfile, request);
}

v1::StepResponse
Client::Step(v1::StepRequest request)
{
    request.mutable_retry_key()->set_source(m_id);
    request.mutable_retry_key()->set_sequence(++m_sequence);
    return m_connection->Call(m_connection->pilot,
                              &v1::PilotService::Stub::Step,
                              request,
                              request.cell());
}

const std::string&
Client::Id() const
{
    return m_id;
}

} // namespace linkpilot
