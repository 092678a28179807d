"""Runs what deploy/ describes, as far as that can be done with no container engine."""

import json
import os
import re
import shlex
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

REPOSITORY = Path(__file__).parents[1]
DEPLOY = REPOSITORY / "deploy"

_OWN_PATHS = re.compile(r"(?<![\w/.])(/(?:src|opt|etc|run|var/lib|var/cache)/linkpilot|/tmp)\b")
_BASE_PATH = "/usr/bin:/bin"  # Debian's Python stands in for the base image's
_NOT_INHERITED = ("PYTHON", "NUMBA_", "LINKPILOT_", "VIRTUAL_ENV")


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextmanager
def running(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def replaced(text, replacements):
    for old, new in replacements.items():
        text = text.replace(old, new)
    return text


def compose_services():
    config = output_of("docker-compose", "-f", DEPLOY / "compose.yaml", "config", "--format=json")
    return json.loads(config)["services"]


class Image:
    """The Dockerfile's instructions, carried out in a folder that stands for the root."""

    def __init__(self, folder):
        self.root, self._earlier_stage = folder / "root", folder / "earlier-stage"
        self.environment = {"PATH": _BASE_PATH}
        self.settings = {}
        for line in (DEPLOY / "Dockerfile").read_text().replace("\\\n", "").splitlines():
            if line and not line.startswith("#"):
                instruction, text = self.rooted(line).split(" ", 1)
                self.settings[instruction] = text
                if carry_out := getattr(self, f"_{instruction.lower()}", None):
                    carry_out(text)

    def rooted(self, text):
        return _OWN_PATHS.sub(lambda path: f"{self.root}{path[0]}", text)

    def confined(self, environment=()):
        """Options for a process: the image's user, who owns nothing but the state folder."""
        user, group = map(int, self.settings["USER"].split(":"))
        return {
            "user": user,
            "group": group,
            "extra_groups": [],
            "cwd": self.settings["WORKDIR"],
            "env": self.environment | dict(environment),
        }

    def command(self, arguments=None):
        return json.loads(self.settings["ENTRYPOINT"]) + (arguments or self.default_arguments())

    def default_arguments(self):
        return json.loads(self.settings["CMD"])

    def _from(self, _):
        if self.root.exists():
            self.root.rename(self._earlier_stage)
        for folder in ("opt", "tmp", "var/cache", "var/lib"):
            (self.root / folder).mkdir(parents=True)
        (self.root / "tmp").chmod(0o1777)

    def _copy(self, text):
        *flags, source, target = text.split()
        if flags:
            built = self._earlier_stage / Path(source).relative_to(self.root)
            shutil.move(built, target)
            return
        patterns = (DEPLOY / "Dockerfile.dockerignore").read_text().splitlines()
        admitted = [pattern[1:] for pattern in patterns if pattern.startswith("!")]
        Path(target).mkdir(parents=True)
        output_of("cp", "-R", "--parents", *admitted, target, cwd=REPOSITORY / source)

    def _run(self, text):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(_NOT_INHERITED)}
        output_of("sh", "-c", text, env=inherited | self.environment, cwd=self.root)

    def _env(self, text):
        pairs = shlex.split(text.replace("$PATH", _BASE_PATH))
        self.environment |= dict(pair.split("=", 1) for pair in pairs)
