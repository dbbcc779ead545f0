"""A small IMAP server on loopback with Gmail's extensions and habits, and its certificate."""

import ipaddress
import json
import re
import socketserver
import ssl
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from pdpp_pipeline.authoring.conformance.bundle import find_bundle

FIXTURES = find_bundle("gmail").folder / "fixtures"
ADDRESS, PASSWORD = "ada@example.com", "qzxwvkjhgfdsplmn"
CREDENTIALS = {"GMAIL_ADDRESS": ADDRESS, "GOOGLE_APP_PASSWORD_PDPP": PASSWORD}


class Certificate(NamedTuple):
    file: Path
    key: Path


def make_certificate(folder, address="127.0.0.1"):
    """Self-signed, so that the file is its own authority."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "test mail server")])
    now, day = datetime.now(UTC), timedelta(days=1)
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))])
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(names, critical=False)
        .sign(key, hashes.SHA256())
    )
    made, pem = Certificate(folder / "cert.pem", folder / "key.pem"), serialization.Encoding.PEM
    made.file.write_bytes(signed.public_bytes(pem))
    made.key.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return made


class TlsServer(socketserver.ThreadingTCPServer):
    """Calls `converse(reader, send)` for each client, from its creation until `close`."""

    daemon_threads = True

    def __init__(self, certificate):
        super().__init__(("127.0.0.1", 0), None)
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._context.load_cert_chain(*certificate)
        self.options = {
            "imap": True,
            "imap_host": "127.0.0.1",
            "imap_port": self.server_address[1],
            "imap_ca_file": str(certificate.file),
        }
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def finish_request(self, request, client_address):
        with (
            suppress(OSError),
            self._context.wrap_socket(request, server_side=True) as client,
            client.makefile("rb") as reader,
        ):
            self.converse(reader, client.sendall)

    def close(self):
        self.shutdown()
        self.server_close()


class Reply(Exception):
    """Ends a command with these words in place of OK. With none, the server hangs up."""


def _quoted(text):
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _label(name):
    """Each of the three forms that a label can take."""
    if '"' in name:
        return f"{{{len(name)}}}\r\n{name}"
    return _quoted(name) if re.search(r"[ ()\\]", name) else name


class GmailServer(TlsServer):
    """Serves `folders` and `mailbox`, which tests load from a state file and may change."""

    def __init__(self, certificate):
        super().__init__(certificate)
        self.capabilities = ["IMAP4rev1", "X-GM-EXT-1", "CONDSTORE", "SPECIAL-USE"]
        self.addresses = [ADDRESS]
        self.commands = []
        self.downloaded = []  # The id of each message whose content was sent.
        self.unfetchable = set()  # UIDs.
        self.before = lambda command: None  # May raise a `Reply`.
        self.load(1)

    def load(self, number):
        state = json.loads((FIXTURES / f"imap/state-{number}.json").read_text())
        self.folders, self.mailbox = state["list"], state["all_mail"]
        self.messages = self.mailbox["messages"]
        for message in self.messages:
            message["raw"] = (FIXTURES / "imap" / message["file"]).read_bytes()

    def deliver(self, key, raw, **fields):
        uid = self.mailbox["uidnext"]
        self.mailbox["uidnext"] += 1
        self.mailbox["exists"] += 1
        message = {"uid": uid, "x_gm_msgid": key, "x_gm_thrid": key, "raw": raw, "flags": []}
        message |= {"x_gm_labels": [], "internaldate": " 7-Oct-2025 23:30:00 -0700"}
        self.messages.append(self.change(message, **fields))

    def change(self, message, **fields):
        self.mailbox["highestmodseq"] += 1
        message.update(fields, modseq=self.mailbox["highestmodseq"])
        return message

    def remove(self, key):
        (message,) = (one for one in self.messages if one["x_gm_msgid"] == key)
        self.messages.remove(message)
        self.mailbox["exists"] -= 1
        return message

    def converse(self, reader, send):
        send(b"* OK Gimap ready\r\n")
        signed_in = False
        for line in reader:
            tag, _, command = line.decode().rstrip("\r\n").partition(" ")
            self.commands.append(command)
            ending, out = "OK Success", []
            try:
                self.before(command)
                for reply in self._answer(command, signed_in):
                    out.append(reply.encode() if isinstance(reply, str) else reply)
                signed_in = signed_in or command.startswith("LOGIN")
            except Reply as reply:
                if not reply.args:
                    return
                ending = reply.args[0]
            send(b"".join(b"* %b\r\n" % one for one in out) + f"{tag} {ending}\r\n".encode())

    def _answer(self, command, signed_in):
        if command == "CAPABILITY":
            yield "CAPABILITY " + " ".join(self.capabilities if signed_in else ["IMAP4rev1"])
        elif command == "LOGOUT":
            yield "BYE LOGOUT Requested"
        elif command.startswith("LOGIN"):
            if command not in [f'LOGIN "{one}" "{PASSWORD}"' for one in self.addresses]:
                raise Reply(f"NO [AUTHENTICATIONFAILED] Invalid credentials in {command}")
        elif not signed_in:
            raise Reply("BAD Not signed in")
        elif command == 'LIST "" "*"':
            for folder in self.folders:
                yield f'LIST ({" ".join(folder["attributes"])}) "/" {_quoted(folder["name"])}'
        elif command.startswith("EXAMINE"):
            yield from self._examine(command)
        elif command == "UID SEARCH ALL":
            yield " ".join(["SEARCH", *(str(message["uid"]) for message in self.messages)])
        elif asked := re.fullmatch(r"UID FETCH (\S+) \((.*?)\)( \(CHANGEDSINCE (\d+)\))?", command):
            yield from self._fetch(asked[1], asked[2].split(), int(asked[4] or 0))
        else:
            raise Reply("BAD Unknown command")

    def _examine(self, command):
        (name,) = (one["name"] for one in self.folders if "\\All" in one["attributes"])
        condstore = " (CONDSTORE)" if "CONDSTORE" in self.capabilities else ""
        if command != f"EXAMINE {_quoted(name)}{condstore}":
            raise Reply("NO [NONEXISTENT] Unknown Mailbox")
        yield f"OK [UIDVALIDITY {self.mailbox['uidvalidity']}] UIDs valid."
        yield f"{self.mailbox['exists']} EXISTS"
        yield f"OK [UIDNEXT {self.mailbox['uidnext']}] Predicted next UID."
        if condstore:
            yield f"OK [HIGHESTMODSEQ {self.mailbox['highestmodseq']}]"

    def _fetch(self, uids, items, changed_since):
        asked = set()
        for span in uids.split(","):
            low, _, high = span.partition(":")
            asked.update(range(int(low), int(high or low) + 1))
        failed = False
        for number, message in enumerate(self.messages, 1):
            if message["uid"] not in asked or message["modseq"] <= changed_since:
                continue
            if "BODY.PEEK[]" in items and message["uid"] in self.unfetchable:
                failed = True
                continue
            # Items come in an order of the server's own, some of them after the literal.
            values = b" ".join(self._item(item, message) for item in reversed(items))
            yield b"%d FETCH (%b MODSEQ (%d))" % (number, values, message["modseq"])
        # Unrequested lines. The sequence number 3 is also another message's UID.
        yield "3 FETCH (FLAGS (\\Deleted))"
        yield f"{len(self.messages)} EXISTS"
        if failed:
            raise Reply("NO Some messages could not be FETCHed (Failure)")

    def _item(self, item, message):
        if item == "BODY.PEEK[]":
            self.downloaded.append(message["x_gm_msgid"])
            return b"BODY[] {%d}\r\n%b" % (len(message["raw"]), message["raw"])
        values = {
            "UID": message["uid"],
            "X-GM-MSGID": message["x_gm_msgid"],
            "X-GM-THRID": message["x_gm_thrid"],
            "X-GM-LABELS": f"({' '.join(map(_label, message['x_gm_labels']))})",
            "FLAGS": f"({' '.join(message['flags'])})",
            "INTERNALDATE": _quoted(message["internaldate"]),
            "RFC822.SIZE": len(message["raw"]),
        }
        if item not in values:
            raise Reply(f"BAD {item} is not served: it could mark mail as read")
        return f"{item} {values[item]}".encode()
