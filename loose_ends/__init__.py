"""The Django project: settings, running an installation, the demo, and plumbing that the apps share.

The server applies the rules in `loose_ends_client`, and must use the copy that it was released with. Every
server process imports this package first, which puts that copy ahead of a separately installed client.
"""

import sys
from pathlib import Path


def _prefer_bundled_client() -> None:
    package = Path(__file__).resolve().parent
    # The client's folder is inside this package in a wheel, and beside it in a checkout.
    folder = package / "client" if (package / "client").is_dir() else package.parent / "client"
    imported = getattr(sys.modules.get("loose_ends_client"), "__file__", None)
    if imported and not Path(imported).resolve().is_relative_to(folder.resolve()):
        raise ImportError(
            f"The Loose Ends server needs its own copy of loose_ends_client, but {imported} is already "
            "imported. Import loose_ends first, or run the server and the agent in separate processes."
        )
    sys.path.insert(0, str(folder))


_prefer_bundled_client()
