// A small blocking client of a linkpilot server. It does not depend on ns-3.

#pragma once

#include "linkpilot/v1/admin.pb.h"
#include "linkpilot/v1/pilot.pb.h"

#include <chrono>
#include <memory>
#include <stdexcept>
#include <string>

namespace linkpilot
{

// The server refused a request, or did not answer in time.
struct Error : std::runtime_error
{
    using std::runtime_error::runtime_error;
};

// Speaks without TLS, to HOST:PORT or unix:PATH. For one thread at a time.
//
// A call that finds the server down waits for it until the deadline, and feedback that is sent
// twice that way counts once.
class Client
{
  public:
    explicit Client(const std::string& address,
                    std::chrono::milliseconds deadline = std::chrono::seconds(5));
    ~Client();

    void PutProfile(const v1::Profile& profile);
    void DeleteProfile(const std::string& name);
    v1::StepResponse Step(v1::StepRequest request);

    // Random, so that it can also name things that other clients must not share.
    const std::string& Id() const;

  private:
    struct Connection; // keeps gRPC's headers out of callers' builds
    std::unique_ptr<Connection> m_connection;
    std::string m_id;
    uint64_t m_sequence{0};
};

} // namespace linkpilot
