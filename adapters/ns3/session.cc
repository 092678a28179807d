#include "session.h"

#include <iostream>

namespace linkpilot
{

std::shared_ptr<Session>
Session::With(const std::string& address)
{
    static std::map<std::string, std::weak_ptr<Session>> open;
    auto session = open[address].lock();
    if (!session)
    {
        open[address] = session = std::make_shared<Session>(address);
    }
    return session;
}

Session::Session(const std::string& address)
    : m_client(address),
      m_cell("ns3-" + m_client.Id())
{
}

Session::~Session()
{
    try
    {
        for (const auto& [content, name] : m_profileNames)
        {
            m_client.DeleteProfile(name);
        }
    }
    catch (const Error& error) // the results are in, and are not worth losing over this
    {
        std::cerr << "could not delete the profiles of " << m_cell << ": " << error.what() << '\n';
    }
}

std::string
Session::Register(v1::Profile unnamed)
{
    const std::string content = unnamed.SerializeAsString();
    if (!m_profileNames.count(content))
    {
        unnamed.set_name(m_cell + "-" + std::to_string(m_profileNames.size()));
        m_client.PutProfile(unnamed);
        m_profileNames[content] = unnamed.name();
    }
    return m_profileNames[content];
}

uint64_t
Session::NewLink()
{
    return m_links++;
}

v1::StepResponse
Session::Step(v1::StepRequest request)
{
    request.set_cell(m_cell);
    return m_client.Step(std::move(request));
}

} // namespace linkpilot
