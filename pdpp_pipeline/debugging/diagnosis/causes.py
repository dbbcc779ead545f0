"""Every conclusion that the rules can reach, and what to do about it."""

from pdpp_pipeline.debugging.diagnosis.model import Cause

_RESYNC = "then run `pdpp sync {name} --full`."

SHAPE_CHANGED = Cause(
    "schema_drift",
    "source",
    "The data has changed its shape, and the connector's version has not changed.",
    "Compare the cited line with the provider's documentation. Declare what has really changed in"
    f" the manifest, or map it in the connector, {_RESYNC}",
)
SHAPE_NEVER_FITTED = Cause(
    "schema_drift",
    "connector",
    "The data does not have the shape that the connector expects, and is not known ever to have.",
    SHAPE_CHANGED.next_step,
)
PAGE_CHANGED = Cause(
    "schema_drift",
    "source",
    "A page of the site is not as the connector's selectors expect.",
    "Open the kept page, and add its form to the table of selectors. `pdpp pages {name}` tries that"
    " with no login. Then run `pdpp sync {name}`.",
)
CONNECTOR_CHANGED = Cause(
    "transform_bug",
    "connector",
    "The data stopped fitting when the connector changed.",
    f"Read what changed between the two versions of the connector, and correct it; {_RESYNC}",
)
VALUES_LOST = Cause(
    "transform_bug",
    "connector",
    "The records keep their shape, but the connector loses or garbles what belongs in them.",
    f"Make the connector handle records like the cited one, add it as a fixture, {_RESYNC}",
)
KEYS_COLLIDE = Cause(
    "transform_bug",
    "connector",
    "The connector gives different records the same key, so that one hides another.",
    f"Give the stream a key that tells them apart, in the connector or in its manifest, {_RESYNC}",
)
UNIT_CHANGED = Cause(
    "transform_bug",
    "connector",
    "A number has changed its unit, here or at the source, and the connector does not convert it.",
    f"Compare the cited record with the source. Convert the field to its former unit, {_RESYNC}",
)
INPUT_UNKNOWN = Cause(
    "schema_drift",
    "source",
    "The input has parts that the connector has no rule for. They are kept, and not yet read.",
    "Update the connector, or teach it the part at the cited path, then run `pdpp sync {name}`.",
)
CRASHED = Cause(
    "transform_bug",
    "connector",
    "The connector's own code failed on the data that it was given.",
    "Correct the code at the place that its stderr names, add the input as a fixture, then run"
    " `pdpp sync {name}`.",
)
DELIVERY_CHANGED = Cause(
    "webhook_contract_drift",
    "source",
    "A webhook delivery does not have the form that the connector expects.",
    "Compare webhook_deliveries in {run}.start.json with the provider's event reference, and"
    " correct the connector. Meanwhile `pdpp sync {name}` brings the changes.",
)
API_CHANGED = Cause(
    "pagination_or_version_drift",
    "source",
    "The API no longer pages or answers as the connector expects.",
    "Read the provider's changelog. Correct the connector's paging, or the API version that it"
    f" asks for, {_RESYNC}",
)
RECORDS_SHORT = Cause(
    "pagination_or_version_drift",
    "connector",
    "The run ended well, but did not bring the records that the source has or had.",
    "Check how the connector decides that a page is the last. `pdpp sync {name} --full --record`"
    " keeps a kit connector's replies.",
)
CURSOR_STUCK = Cause(
    "pagination_or_version_drift",
    "connector",
    "The connector's cursor never advances, so each run starts from the same place.",
    f"Make it send the position that it reached in STATE, {_RESYNC}",
)
DOWNLOAD_MISSING = Cause(
    "auth_or_config_drift",
    "source",
    "The connector works, but a part of the data is in none of the files that it was given.",
    "Download what is missing, put it with the other files, then run `pdpp sync {name}`.",
    needs_owner=True,
)
PERIOD_WITHHELD = Cause(
    "auth_or_config_drift",
    "source",
    "The connector works, but the source gave a shorter period than was asked for.",
    "Backfill those years, get an export that has them, or accept the gap.",
    needs_owner=True,
)
UNANSWERED = Cause(
    "auth_or_config_drift",
    "source",
    "The connector asked for something, such as a code, and that was declined or not answered in"
    " time. Nothing that is stored was refused.",
    "Run `pdpp sync {name}` when you can answer, on the terminal or with `pdpp answer {name}`.",
    needs_owner=True,
)
CODE_REFUSED = Cause(
    "auth_or_config_drift",
    "source",
    "The sign-in stopped at its one-time code. The stored credentials need no change.",
    "Run `pdpp sync {name}`, and answer with a fresh code.",
    needs_owner=True,
)
NOT_SIGNED_IN = Cause(
    "auth_or_config_drift",
    "source",
    "The source did not get credentials that it accepts. No code needs to change.",
    "Renew them, store them with `pdpp secret set {name} NAME`, then run `pdpp sync {name}`.",
)
LOGIN_NEEDED = Cause(
    "auth_or_config_drift",
    "source",
    "The site wants its owner: for a sign-in, a code or a challenge. No code needs to change.",
    "Run `pdpp login {name}`, then `pdpp sync {name}`.",
)
BADLY_SET_UP = Cause(
    "auth_or_config_drift",
    "source",
    "The connection's settings or input do not lead to the data. No code needs to change.",
    "Do what the message asks, or correct {name} in pdpp.toml, then run `pdpp sync {name}`.",
)
NOT_STARTED = Cause(
    "auth_or_config_drift",
    "connector",
    "The connector, or something that it needs, is not installed where the settings say.",
    "Install it, or correct the command of {name} in pdpp.toml, then run `pdpp sync {name}`.",
)
DEPENDENCIES_CHANGED = Cause(
    "sdk_drift",
    "connector",
    "The connector's dependencies have changed since the last good run.",
    "Put back the earlier versions to confirm it, then pin them or adapt the connector.",
)
RUNTIME_CHANGED = Cause(
    "sdk_drift",
    "runtime",
    "Several connectors fail alike, and what they run on has changed since the last good run.",
    "Leave the connectors alone. Put back the earlier versions to confirm it, and report it.",
)
PROTOCOL_BROKEN = Cause(
    "protocol_violation",
    "connector",
    "The connector's output breaks the protocol.",
    "Correct what it writes at the cited byte. `pdpp shrink {run}` makes a fixture of the fault.",
)
EXITED_EARLY = Cause(
    "protocol_violation",
    "connector",
    "The connector exited before its output was complete.",
    "Make it send DONE, and wait for stdout to drain before it exits.",
)
FAILING_ALIKE = Cause(
    "platform_failure",
    "runtime",
    "Several connectors fail alike, which points at what they share.",
    "Leave the connectors alone. Run `pdpp doctor`, and check this machine's network and disk.",
)
MACHINE_FAILED = Cause(
    "platform_failure",
    "runtime",
    "The runtime or this machine failed under the connector.",
    "Check the free disk space and memory, run `pdpp doctor`, then `pdpp sync {name}`.",
)
LAKE_DAMAGED = Cause(
    "platform_failure",
    "runtime",
    "The tables do not hold what the traces do.",
    "Run `pdpp rebuild {name}`.",
)
SOURCE_DOWN = Cause(
    "platform_failure",
    "source",
    "The source was down, or out of reach.",
    "Change nothing. Run `pdpp sync {name}` later.",
)
RATE_LIMITED = Cause(
    "platform_failure",
    "source",
    "The source is limiting requests: the connector met its rate limit.",
    "Change nothing. Run `pdpp sync {name}` later, or sync less often.",
)
CANCELLED = Cause(
    "unknown",
    "runtime",
    "The run was cancelled, and nothing is known to be broken.",
    "Run `pdpp sync {name}`.",
)
UNDECIDED_FAILURE = Cause(
    "unknown",
    "connector",
    "The evidence does not decide.",
    "Read the connector's stderr in {run}.stderr.log, and `pdpp traceview {run}`.",
)
UNDECIDED_FINDING = Cause(
    "unknown",
    "connector",
    "The evidence does not decide: the source may really be like this.",
    "`pdpp audit {name}` gives the next step for each finding.",
)
