// Stations send to an access point as fast as they can. Prints the goodput as JSON.
//
//     wifi-example --manager=Linkpilot --distance=30 --doppler=5
//     wifi-example --PrintHelp

#include "ns3/command-line.h"
#include "ns3/config.h"
#include "ns3/constant-velocity-mobility-model.h"
#include "ns3/double.h"
#include "ns3/jakes-propagation-loss-model.h"
#include "ns3/propagation-delay-model.h"
#include "ns3/simulator.h"
#include "ns3/sta-wifi-mac.h"
#include "ns3/string.h"
#include "ns3/uinteger.h"
#include "ns3/wifi-mac-queue.h"
#include "ns3/wifi-net-device.h"
#include "ns3/yans-wifi-helper.h"

#include <cmath>
#include <iostream>

using namespace ns3;

namespace
{

constexpr uint32_t PAYLOAD_BYTES = 1460;
constexpr uint16_t ETHERTYPE = 0x88b5; // set aside for experiments
constexpr uint32_t QUEUED_PACKETS = 128;
constexpr double REFILL_S = 0.002;
constexpr double WARM_UP_S = 1.5; // to associate, and for every manager to find its rate

struct Options
{
    std::string manager{"Linkpilot"};
    std::string standard{"802.11n"};
    uint32_t widthMhz{20};
    uint32_t streams{1};
    uint32_t stations{1};
    double distanceM{25};
    double speedMps{0};
    double dopplerHz{0};
    double seconds{5};
};

Options
ParseOptions(int argc, char** argv)
{
    Options options;
    CommandLine line;
    line.AddValue("manager",
                  "Linkpilot, MinstrelHt, ThompsonSampling, Ideal, ...",
                  options.manager);
    line.AddValue("server", "ns3::LinkpilotWifiManager::Server");
    line.AddValue("standard", "802.11a, g, n, ac or ax", options.standard);
    line.AddValue("width", "Channel width in MHz", options.widthMhz);
    line.AddValue("streams", "Antennas and spatial streams", options.streams);
    line.AddValue("stations", "How many contend, on a circle", options.stations);
    line.AddValue("distance", "From the access point, in metres", options.distanceM);
    line.AddValue("speed",
                  "Walk away for half of the time and then back, in m/s",
                  options.speedMps);
    line.AddValue("doppler", "Of Rayleigh fading, in Hz; 0 is no fading", options.dopplerHz);
    line.AddValue("seconds", "Simulated time that is measured", options.seconds);
    line.Parse(argc, argv);
    return options;
}

WifiStandard
StandardNamed(const std::string& name)
{
    const std::map<std::string, WifiStandard> standards{{"802.11a", WIFI_STANDARD_80211a},
                                                        {"802.11g", WIFI_STANDARD_80211g},
                                                        {"802.11n", WIFI_STANDARD_80211n},
                                                        {"802.11ac", WIFI_STANDARD_80211ac},
                                                        {"802.11ax", WIFI_STANDARD_80211ax}};
    NS_ABORT_MSG_UNLESS(standards.count(name), "unknown standard " << name);
    return standards.at(name);
}

YansWifiPhyHelper
MakePhy(const Options& options)
{
    auto loss = CreateObject<LogDistancePropagationLossModel>();
    if (options.dopplerHz > 0)
    {
        Config::SetDefault("ns3::JakesProcess::DopplerFrequencyHz", DoubleValue(options.dopplerHz));
        loss->SetNext(CreateObject<JakesPropagationLossModel>());
        loss->AssignStreams(0); // the same fades for every manager
    }
    auto channel = CreateObject<YansWifiChannel>();
    channel->SetPropagationLossModel(loss);
    channel->SetPropagationDelayModel(CreateObject<ConstantSpeedPropagationDelayModel>());

    YansWifiPhyHelper phy;
    phy.SetChannel(channel);
    const std::string band = options.standard == "802.11g" ? "BAND_2_4GHZ" : "BAND_5GHZ";
    phy.Set("ChannelSettings",
            StringValue("{0, " + std::to_string(options.widthMhz) + ", " + band + ", 0}"));
    for (auto name : {"Antennas", "MaxSupportedTxSpatialStreams", "MaxSupportedRxSpatialStreams"})
    {
        phy.Set(name, UintegerValue(options.streams));
    }
    // By default nothing under -82 dBm is heard, which ends a link before its slow rates matter.
    phy.SetPreambleDetectionModel("ns3::ThresholdPreambleDetectionModel",
                                  "MinimumRssi",
                                  DoubleValue(-101));
    return phy;
}

// The access point's device comes first.
NetDeviceContainer
InstallWifi(const Options& options)
{
    WifiHelper wifi;
    wifi.SetStandard(StandardNamed(options.standard));
    wifi.SetRemoteStationManager("ns3::" + options.manager + "WifiManager");

    const YansWifiPhyHelper phy = MakePhy(options);
    WifiMacHelper mac;
    mac.SetType("ns3::ApWifiMac");
    NetDeviceContainer devices = wifi.Install(phy, mac, NodeContainer(1));
    mac.SetType("ns3::StaWifiMac", "MaxMissedBeacons", UintegerValue(1'000'000));
    devices.Add(wifi.Install(phy, mac, NodeContainer(options.stations)));
    wifi.AssignStreams(devices, 100);
    return devices;
}

void
Place(Ptr<Node> node, double angle, double distanceM, double speedMps, double seconds)
{
    const auto along = [angle](double length) {
        return Vector(length * std::cos(angle), length * std::sin(angle), 0);
    };
    auto mobility = CreateObject<ConstantVelocityMobilityModel>();
    mobility->SetPosition(along(distanceM));
    node->AggregateObject(mobility);
    const auto setVelocity = &ConstantVelocityMobilityModel::SetVelocity;
    Simulator::Schedule(Seconds(WARM_UP_S), setVelocity, mobility, along(speedMps));
    Simulator::Schedule(Seconds(WARM_UP_S + seconds / 2), setVelocity, mobility, along(-speedMps));
}

void
KeepQueueFull(Ptr<WifiNetDevice> device, Address accessPoint)
{
    const auto mac = DynamicCast<StaWifiMac>(device->GetMac());
    const auto queue = mac->GetTxopQueue(mac->GetQosSupported() ? AC_BE : AC_BE_NQOS);
    for (auto queued = queue->GetNPackets(); mac->IsAssociated() && queued < QUEUED_PACKETS;
         ++queued)
    {
        device->Send(Create<Packet>(PAYLOAD_BYTES), accessPoint, ETHERTYPE);
    }
    Simulator::Schedule(Seconds(REFILL_S), &KeepQueueFull, device, accessPoint);
}

void
Count(uint64_t* packets, Ptr<const Packet>)
{
    *packets += Simulator::Now() >= Seconds(WARM_UP_S);
}

} // namespace

int
main(int argc, char** argv)
{
    const Options options = ParseOptions(argc, argv);
    const NetDeviceContainer devices = InstallWifi(options);
    const auto accessPoint = DynamicCast<WifiNetDevice>(devices.Get(0));
    Place(accessPoint->GetNode(), 0, 0, 0, options.seconds);
    for (uint32_t index = 1; index <= options.stations; ++index)
    {
        const auto device = DynamicCast<WifiNetDevice>(devices.Get(index));
        const double angle = 2 * M_PI * index / options.stations;
        Place(device->GetNode(), angle, options.distanceM, options.speedMps, options.seconds);
        Simulator::ScheduleNow(&KeepQueueFull, device, accessPoint->GetAddress());
    }
    uint64_t received = 0;
    accessPoint->GetMac()->TraceConnectWithoutContext("MacRx",
                                                      MakeBoundCallback(&Count, &received));

    Simulator::Stop(Seconds(WARM_UP_S + options.seconds));
    Simulator::Run();
    Simulator::Destroy();
    std::cout << "{\"goodput_mbps\": " << 8e-6 * PAYLOAD_BYTES * received / options.seconds
              << "}\n";
}
