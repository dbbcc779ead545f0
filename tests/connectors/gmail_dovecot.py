"""A real Dovecot on loopback, and a relay that lends it Gmail's three FETCH items."""

import getpass
import grp
import imaplib
import os
import pwd
import re
import shutil
import socket
import ssl
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.connectors.gmail_server import PASSWORD, TlsServer

_CONFIG = """
base_dir = {root}/run
state_dir = {root}/state
log_path = {root}/log
protocols = imap
listen = 127.0.0.1
ssl = required
ssl_cert = <{certificate.file}
ssl_key = <{certificate.key}
auth_failure_delay = 0
default_internal_user = {user}
default_internal_group = {group}
default_login_user = {login_user}
first_valid_uid = 1
mail_location = maildir:{root}/mail/%n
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
  mailbox "[Gmail]/Tous les éléments" {{
    auto = create
    special_use = \\All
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
  inet_listener imap {{
    port = 0
  }}
  inet_listener imaps {{
    port = {port}
  }}
}}
"""
ALL_MAIL = '"[Gmail]/Tous les &AOk-l&AOk-ments"'


class Dovecot:
    def __init__(self, port, certificate):
        self.port, self.certificate = port, certificate
        self.context = ssl.create_default_context(cafile=certificate.file)

    def client(self, address):
        """The owner's own mail program."""
        imap = imaplib.IMAP4_SSL("127.0.0.1", self.port, ssl_context=self.context, timeout=30)
        imap.login(address, PASSWORD)
        return imap


@contextmanager
def run_dovecot(certificate):
    program = shutil.which("dovecot", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    if not program:
        reason = "needs Dovecot 2.3: apt-get install dovecot-imapd"
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
    # Dovecot refuses to handle mail as root. Its package makes two users for that.
    user, login_user = ("dovecot", "dovenull") if os.getuid() == 0 else (getpass.getuser(),) * 2
    group = grp.getgrgid(pwd.getpwnam(user).pw_gid).gr_name
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # Not under pytest's folder, which those users cannot enter.
    with tempfile.TemporaryDirectory(prefix="dovecot-", dir="/tmp") as folder:
        root = Path(folder)
        root.chmod(0o755)
        (root / "mail").mkdir(mode=0o700)
        shutil.chown(root / "mail", user, group)
        users = {"user": user, "group": group, "login_user": login_user}
        config = _CONFIG.format(
            root=root, port=port, certificate=certificate, password=PASSWORD, **users
        )
        (root / "dovecot.conf").write_text(config, "utf-8")
        process = subprocess.Popen([program, "-F", "-c", root / "dovecot.conf"])
        try:
            _wait_until_started(process, root / "log")
            yield Dovecot(port, certificate)
        finally:
            process.terminate()
            process.wait(30)


def _wait_until_started(process, log):
    """It logs its start once it holds its port."""
    deadline = time.monotonic() + 30
    while not (log.exists() and "starting up" in log.read_text()):
        assert process.poll() is None, "Dovecot did not start: see its stderr"
        assert time.monotonic() < deadline, "Dovecot did not start in time"
        time.sleep(0.02)


class GmailRelay(TlsServer):
    """Passes everything through, but asks for Dovecot's own lasting id in place of Gmail's."""

    def __init__(self, dovecot):
        super().__init__(dovecot.certificate)
        self._dovecot = dovecot
        self.commands = []

    def converse(self, reader, send):
        plain = socket.create_connection(("127.0.0.1", self._dovecot.port), timeout=30)
        with (
            self._dovecot.context.wrap_socket(plain, server_hostname="127.0.0.1") as server,
            server.makefile("rb") as replies,
        ):
            send(replies.readline())
            for command in reader:
                self.commands.append(command.decode())
                server.sendall(command.replace(b"X-GM-MSGID X-GM-THRID X-GM-LABELS", b"X-GUID"))
                for line in replies:
                    literal = re.search(rb"\{(\d+)\}\r\n$", line)
                    send(_as_gmail(line) + (replies.read(int(literal[1])) if literal else b""))
                    if line.startswith(command.split()[0] + b" "):
                        break


def _as_gmail(line):
    def gmail_items(guid):
        number = hash(guid[1]) % 2**64
        return b"X-GM-MSGID %d X-GM-THRID %d X-GM-LABELS ()" % (number, number)

    line = line.replace(b"* CAPABILITY ", b"* CAPABILITY X-GM-EXT-1 ")
    return re.sub(rb'X-GUID ("[^"]*"|[^ )]+)', gmail_items, line)
