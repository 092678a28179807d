import tempfile
from pathlib import Path

import pytest

from deploy_support import Image


@pytest.fixture(scope="session")
def image():
    with tempfile.TemporaryDirectory() as folder:  # pytest's own is closed to other users
        Path(folder).chmod(0o755)
        yield Image(Path(folder))
