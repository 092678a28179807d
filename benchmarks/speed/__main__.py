"""`python benchmarks/speed [SECTION ...]`: all sections, or those named."""

import sys

import commands
import tail
import throughput

SECTIONS = {
    "peers": throughput.against_peers,
    "interfaces": throughput.by_interface,
    "sizes": throughput.by_size,
    "million": throughput.at_a_million_links,
    "tail": tail.tail,
    "commands": commands.commands,
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(SECTIONS):
        sys.exit(f"unknown section {unknown.pop()}; choose from {', '.join(SECTIONS)}")
    for name in sys.argv[1:] or SECTIONS:
        SECTIONS[name]()
