cmake_minimum_required(VERSION 3.21)
project(linkpilot-ns3 CXX)

option(LINKPILOT_NS3 "Build the ns-3 station manager as well as the client" ON)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(PROJECT_IS_TOP_LEVEL)
  add_compile_options(-Wall -Wextra)
endif()

find_package(PkgConfig REQUIRED)
pkg_check_modules(GRPC REQUIRED IMPORTED_TARGET GLOBAL grpc++ protobuf)
find_program(PROTOC protoc REQUIRED)
find_program(GRPC_PLUGIN grpc_cpp_plugin REQUIRED)

set(contract ${CMAKE_CURRENT_SOURCE_DIR}/../../proto)
foreach(name pilot admin)
  set(stem ${CMAKE_CURRENT_BINARY_DIR}/linkpilot/v1/${name})
  add_custom_command(
    OUTPUT ${stem}.pb.cc ${stem}.grpc.pb.cc
    COMMAND ${PROTOC} -I ${contract} --cpp_out=. --grpc_out=.
            --plugin=protoc-gen-grpc=${GRPC_PLUGIN} linkpilot/v1/${name}.proto
    DEPENDS ${contract}/linkpilot/v1/${name}.proto)
  list(APPEND stubs ${stem}.pb.cc ${stem}.grpc.pb.cc)
  set_source_files_properties(${stem}.pb.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endforeach()

add_library(linkpilot-client STATIC client.cc ${stubs})
# gRPC's headers take most of the compile time, so read them once.
set_target_properties(linkpilot-client PROPERTIES UNITY_BUILD ON)
target_include_directories(linkpilot-client PUBLIC .)
target_include_directories(linkpilot-client SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(linkpilot-client PUBLIC PkgConfig::GRPC)

add_executable(client-example examples/client.cc)
target_link_libraries(client-example linkpilot-client)

if(LINKPILOT_NS3)
  # Debian's ns3Config.cmake names programs that libns3-dev does not install.
  find_path(NS3_INCLUDE ns3/wifi-remote-station-manager.h REQUIRED)
  foreach(module wifi propagation mobility network core)
    find_library(NS3_${module} NAMES ns3-${module} ns3.37-${module} REQUIRED)
    list(APPEND ns3_libraries ${NS3_${module}})
  endforeach()

  # Objects, not an archive: programs name the manager only in a string, so a linker would drop it.
  add_library(linkpilot-wifi OBJECT linkpilot-wifi-manager.cc rate-table.cc session.cc)
  target_link_libraries(linkpilot-wifi PUBLIC linkpilot-client ${ns3_libraries})
  target_include_directories(linkpilot-wifi SYSTEM PUBLIC ${NS3_INCLUDE})

  add_executable(wifi-example examples/wifi.cc)
  target_link_libraries(wifi-example linkpilot-wifi)
endif()
