// What one simulation's managers share on one server: a connection, a cell, and profiles.

#pragma once

#include "client.h"

#include <map>

namespace linkpilot
{

// Its names are random, so simulations that share a server never learn from each other.
class Session
{
  public:
    // The open session with this server. It ends when its last holder lets go.
    static std::shared_ptr<Session> With(const std::string& address);

    explicit Session(const std::string& address);
    ~Session(); // deletes its profiles, and so their links

    // The name under which the server holds this profile. Equal profiles share one.
    std::string Register(v1::Profile unnamed);
    uint64_t NewLink();
    v1::StepResponse Step(v1::StepRequest request);

  private:
    Client m_client;
    std::string m_cell;
    std::map<std::string, std::string> m_profileNames; // by serialised content
    uint64_t m_links{0};
};

} // namespace linkpilot
