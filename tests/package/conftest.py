import subprocess
import tarfile
from pathlib import Path

import pytest

PACKAGES = Path(__file__).parents[2] / "build/package"


@pytest.fixture(scope="session")
def archive(tmp_path_factory):
    """The native archive's folder, unpacked outside the checkout."""
    folder = tmp_path_factory.mktemp("an archive")
    with tarfile.open(next(PACKAGES.glob("weft-*.tar.gz"))) as packed:
        packed.extractall(folder, filter="data")
    return next(folder.iterdir())


@pytest.fixture(scope="session")
def npx(tmp_path_factory):
    """The command of the npm package."""
    folder = tmp_path_factory.mktemp("a project")
    subprocess.run(["npm", "install", "--prefix", folder, "--silent", next(PACKAGES.glob("*.tgz"))], check=True)
    return folder / "node_modules/.bin/weft"
