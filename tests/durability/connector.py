"""A source that is a list of changes. The cursor is a place in it, so one that is ahead loses data.

`changes.jsonl` is the list, of which the first `happened` lines exist so far. A backfill gets
`past.jsonl`. A record's `attachment` is uploaded as a blob.
"""

import json
import os
import socket
import sys
from itertools import islice
from pathlib import Path


def send(**message):
    sys.stdout.buffer.write(json.dumps(message).encode() + b"\n")


def upload(record):
    body = record["data"]["attachment"]
    request = (
        f"POST /v1/blobs?stream={record['stream']}&record_key={record['key']} HTTP/1.0\r\n"
        f"Authorization: Bearer {os.environ['PDPP_OWNER_TOKEN']}\r\n"
        f"Content-Length: {len(body)}\r\n\r\n{body}"
    )
    port = int(os.environ["PDPP_RS_URL"].rpartition(":")[2])
    with socket.create_connection(("127.0.0.1", port)) as endpoint:
        endpoint.sendall(request.encode())
        reply = endpoint.makefile("rb").read()
    return None if reply.split()[1] == b"200" else json.loads(reply.split(b"\r\n\r\n")[1])["error"]


def main():
    start = json.loads(sys.stdin.readline() or sys.exit(1))
    scopes, count = start["scope"]["streams"], 0
    is_backfill = any("until" in (scope.get("time_range") or {}) for scope in scopes)
    first = min((start.get("state") or {}).values(), default=0)
    last = int(Path("happened").read_text())
    with Path("past.jsonl" if is_backfill else "changes.jsonl").open("rb") as lines:
        for line in lines if is_backfill else islice(lines, first, last):
            if b'"attachment"' in line and (error := upload(json.loads(line))):
                return send(type="DONE", status="failed", records_emitted=count, error=error)
            sys.stdout.buffer.write(line)
            count += 1
    for scope in scopes:
        send(type="STATE", stream=scope["name"], cursor=last)
    return send(type="DONE", status="succeeded", records_emitted=count)


if __name__ == "__main__":
    main()
