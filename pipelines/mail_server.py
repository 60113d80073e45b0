"""A private Dovecot on the loopback address, for tests and the replay. It needs Debian's dovecot-imapd."""

import grp
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from imapclient import IMAPClient

PASSWORD = "pässword-of-the-tests"

_PROGRAM = shutil.which("dovecot") or "/usr/sbin/dovecot"
_CONFIGURATION = """
base_dir = {root}/run
state_dir = {root}/run
log_path = {root}/log
protocols = imap
listen = 127.0.0.1
default_internal_user = {user}
default_internal_group = {group}
default_login_user = {user}
first_valid_uid = 1
mail_location = maildir:{root}/mail/%n
mail_fsync = never
auth_mechanisms = plain xoauth2
auth_failure_delay = 0
disable_plaintext_auth = no
{tls}
passdb {{
  driver = static
  args = password={password}
}}
userdb {{
  driver = static
  args = uid={user} gid={group} home={root}/mail/%n
}}
namespace inbox {{
  inbox = yes
  separator = /
  mailbox Unwanted {{
    special_use = \\Junk
  }}
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  service_count = 0
  inet_listener imap {{
    port = {port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
{more}
"""


@dataclass(frozen=True)
class Dovecot:
    """Any user name logs in with PASSWORD, and has a mailbox of its own. Only `localhost` is certified."""

    root: Path
    port: int
    tls_port: int

    @property
    def certificate(self) -> Path:
        return self.root / "certificate.pem"

    def url(self, user: str) -> str:
        return f"imap://{user}@127.0.0.1:{self.port}/"

    def client(self, user: str) -> IMAPClient:
        client = IMAPClient("127.0.0.1", self.port, ssl=False, timeout=30)
        client.plain_login(user, PASSWORD)
        return client


@contextmanager
def running_dovecot(*, tls: bool = False, more: str = "") -> Iterator[Dovecot]:
    """`more` is added to the configuration."""
    owner = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
    # The paths of its sockets must be short, and open to its user.
    with tempfile.TemporaryDirectory(prefix="dovecot-", dir="/tmp", ignore_cleanup_errors=True) as folder:
        server = Dovecot(root := Path(folder), _free_port(), _free_port() if tls else 0)
        (root / "dovecot.conf").write_text(
            _CONFIGURATION.format(
                root=root,
                user=owner.pw_name,
                group=grp.getgrgid(owner.pw_gid).gr_name,
                tls=_certified(server) if tls else "ssl = no",
                password=PASSWORD,
                port=server.port,
                tls_port=server.tls_port,
                more=more,
            )
        )
        for path in (root, *root.iterdir()):
            os.chown(path, owner.pw_uid, owner.pw_gid)
        identity = (
            {"user": owner.pw_uid, "group": owner.pw_gid, "extra_groups": []} if os.geteuid() == 0 else {}
        )
        with subprocess.Popen([_PROGRAM, "-F", "-c", root / "dovecot.conf"], **identity) as process:
            try:
                _wait_for(server.port, process)
                yield server
            finally:
                process.terminate()


def _certified(server: Dovecot) -> str:
    key = server.root / "key.pem"
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=localhost"
    command = ["openssl", *options.split(), "-addext", "subjectAltName=DNS:localhost"]
    subprocess.run([*command, "-keyout", key, "-out", server.certificate], check=True, capture_output=True)
    return f"ssl = yes\nssl_cert = <{server.certificate}\nssl_key = <{key}"


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _wait_for(port: int, process: subprocess.Popen) -> None:
    deadline = time.monotonic() + 30
    while process.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.05)
    raise RuntimeError("Dovecot did not start.")
