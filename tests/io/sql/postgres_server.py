"""Run a command while a temporary PostgreSQL server is up: `make test-postgres` uses this.

The server listens only on a socket in its own folder, which is removed afterwards. PostgreSQL will
not run as root, so root runs it as the user `nobody`.
"""

import os
import pwd
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path


def programs():
    """Return the folder of the server's programs. Debian keeps them off the PATH."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=""
    )
    if not found:
        sys.exit("PostgreSQL's initdb was not found. Install the server, or add it to the PATH.")
    return Path(found).resolve().parent


@contextmanager
def server():
    """Start a server, and yield its connection string."""
    binaries, account = programs(), {}
    # A socket's path must be short, and TMPDIR may be closed to other users.
    with tempfile.TemporaryDirectory(prefix="glassfit-postgres-", dir="/tmp") as folder:
        if os.geteuid() == 0:
            user = pwd.getpwnam("nobody")
            account = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
            os.chown(folder, user.pw_uid, user.pw_gid)
        # Variables such as PGPORT or PGDATA describe the user's own server.
        env = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        run = partial(subprocess.run, cwd=folder, env=env, stdout=subprocess.DEVNULL, **account)
        options = "--username=glassfit --auth=trust --encoding=UTF8 --no-locale --no-sync"
        run([binaries / "initdb", "--pgdata=data", *options.split()], check=True)
        control = [binaries / "pg_ctl", "--pgdata=data", "--wait"]
        settings = f"-c listen_addresses='' -c unix_socket_directories={folder} -c fsync=off"
        try:
            if run([*control, "--log=log", "--options", settings, "start"]).returncode:
                sys.exit(Path(folder, "log").read_text())
            yield f"host={folder} port=5432 user=glassfit dbname=postgres"
        finally:
            run([*control, "--mode=immediate", "stop"])


if __name__ == "__main__":
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    with server() as address:
        sys.exit(
            subprocess.call(sys.argv[1:], env=os.environ | {"GLASSFIT_TEST_POSTGRES": address})
        )
