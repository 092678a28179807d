"""Write the sample file of the present format: python tests/service/state/formats/make.py

Once a format is released its file must never change: it stands for what users have on disk.
"""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

sys.path.append(str(Path(__file__).parents[3]))
from keeping import PROFILES, play, started, wait
from linkpilot.service.state.records import FORMAT_VERSION, Edit

file = Path(__file__).with_name(f"version-{FORMAT_VERSION}.db")
if file.exists():
    sys.exit(f"{file.name} exists. Raise FORMAT_VERSION or, if it is unreleased, delete the file.")
with started(file) as keeper:
    for profile in PROFILES:
        wait(keeper.put_profile(profile))
        play(keeper.engine, profile.name, range(50))
    keeper.engine.step("tracker", [7], source="radio", sequence=41)
    wait(keeper.checkpoint())
    wait(keeper.edit("c", Edit("allow", "tracker", 1, [2, 3])))
with closing(sqlite3.connect(file)) as database:
    database.executescript("PRAGMA page_size = 1024; VACUUM;")
