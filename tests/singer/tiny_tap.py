"""A Singer tap that plays script.json from its working folder, and notes how it was called."""

import argparse
import json
import sys
import time
from pathlib import Path

script = json.loads(Path("script.json").read_bytes())
if "--about" in sys.argv and "about" in script:
    print(json.dumps(script["about"]))
    sys.exit(0)
parser = argparse.ArgumentParser()
for flag in ("--config", "--catalog", "--properties", "--state"):
    parser.add_argument(flag, type=Path)
parser.add_argument("--discover", action="store_true")
arguments = parser.parse_args()
given = {k: json.loads(v.read_bytes()) for k, v in vars(arguments).items() if isinstance(v, Path)}
print("Starting with", given["config"], file=sys.stderr)
if arguments.discover:
    print(json.dumps({"streams": script["streams"]}))
    sys.exit(script.get("discovery_status", 0))
Path("call.json").write_text(json.dumps(given | {"config_file": str(arguments.config)}))
if "renews" in script:
    arguments.config.write_text(json.dumps(given["config"] | script["renews"]))
for message in script["messages"]:
    print(message if isinstance(message, str) else json.dumps(message), flush=True)
time.sleep(script.get("sleep", 0))
sys.exit(script.get("status", 0))
