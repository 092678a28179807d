// A closed loop in C++, on a toy link that carries MCS 17 and no more.
//
//     client-example [HOST:PORT]

#include "client.h"

#include <iostream>
#include <map>

int
main(int argc, char** argv)
try
{
    constexpr uint64_t LINK = 1;
    constexpr uint32_t HIGHEST_WORKING_MCS = 17;
    constexpr int SLOTS = 500;
    constexpr double SLOT_S = 0.0005;

    linkpilot::Client client(argc > 1 ? argv[1] : "127.0.0.1:50051");
    linkpilot::v1::StepRequest request;
    request.set_profile("nr-table2");           // every preset is a ready profile
    request.set_cell("example-" + client.Id()); // a clock of its own, which starts at 0
    request.add_links(LINK);

    std::map<uint32_t, int> uses;
    for (int slot = 0; slot < SLOTS; ++slot)
    {
        request.set_time_s(slot * SLOT_S);
        const uint32_t mcs = client.Step(request).arms(0);
        const bool acked = mcs <= HIGHEST_WORKING_MCS; // your radio goes here
        ++uses[mcs];

        auto* outcomes = request.mutable_outcomes(); // they travel with the next request
        outcomes->Clear();
        outcomes->add_link(LINK);
        outcomes->add_arm(mcs);
        outcomes->add_acks(acked);
        outcomes->add_nacks(!acked);
        outcomes->add_time_s(slot * SLOT_S);
    }
    for (const auto& [mcs, count] : uses)
    {
        std::cout << "MCS " << mcs << ": " << count << " slots\n";
    }
}
catch (const linkpilot::Error& error)
{
    std::cerr << error.what() << '\n';
    return 1;
}
