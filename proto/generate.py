"""Write the Python stubs of the wire contract into the folder given."""

import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).parent
SCRIPTS = Path(sysconfig.get_path("scripts"))

subprocess.run(
    [
        *(sys.executable, "-m", "grpc_tools.protoc", f"--proto_path={ROOT}"),
        f"--plugin=protoc-gen-mypy={SCRIPTS / 'protoc-gen-mypy'}",
        *(f"--{kind}_out={sys.argv[1]}" for kind in ("python", "grpc_python")),
        f"--mypy_out=quiet:{sys.argv[1]}",
        *sorted(ROOT.glob("linkpilot/v1/*.proto")),
    ],
    check=True,
)
