"""`pdpp set`."""

import pytest

from pdpp_pipeline.home.settings.connection import load_connection
from tests.in_process import pdpp


@pytest.fixture
def mail(bench):
    pdpp(bench, "add", "mail", "gmail", "--set", "path=exports")
    bench.home.config.write_text(bench.home.config.read_text() + "# Mine.\n")
    return lambda: load_connection(bench.home, "mail").settings


def test_options_settings_and_secrets_each_go_to_their_place(bench, mail):
    values = ["store_attachments=yes", "path=new", "since=2020-01-02", "streams=messages,threads"]
    pdpp(bench, "set", "mail", *values, "GOOGLE_APP_PASSWORD_PDPP=sesame-open")
    assert mail().options == {"path": str(bench.folder / "new"), "store_attachments": True}
    assert (str(mail().since), mail().streams) == ("2020-01-02", ["messages", "threads"])
    store = bench.home.backend.secrets("mail")
    assert store.get("GOOGLE_APP_PASSWORD_PDPP") == "sesame-open"
    assert bench.files_with("sesame-open") == []
    assert "# Mine." in bench.home.config.read_text()
    assert str(bench.folder / "new") in pdpp(bench, "set", "mail")

    keys = ["store_attachments", "since", "GOOGLE_APP_PASSWORD_PDPP"]
    pdpp(bench, "set", "mail", *(word for key in keys for word in ("--unset", key)))
    assert (list(mail().options), mail().since, mail().secrets) == (["path"], None, [])
    assert store.get("GOOGLE_APP_PASSWORD_PDPP") is None


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["mail", "imap=true", "store_atachments=true"], "Did you mean store_attachments?"),
        (["mail", "imap_port=many"], "imap_port of mail is not valid"),
        (["mail", "schedule=often"], "often"),
        (["mail", "since=yesterday"], "since"),
        (["mail", "timezone=Mars"], "no time zone"),
        (["mail", "imap"], "KEY=VALUE"),
        (["mail", "--unset", "pth"], "Did you mean path?"),
        (["mial", "imap=true"], "Did you mean mail?"),
    ],
)
def test_a_wrong_change_changes_nothing(bench, mail, arguments, words):
    before = bench.home.config.read_text()
    pdpp(bench, "set", *arguments, status=2)
    assert words in bench.stderr
    assert bench.home.config.read_text() == before
