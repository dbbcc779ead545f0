"""What an owner's text means for each kind of field."""

import pytest

from pdpp_pipeline.protocol.messages import Interaction
from pdpp_pipeline.runs.process.prompt_fields import InvalidAnswer, checked_answer, fields_of

SCHEMA = {
    "properties": {
        "code": {"type": "string"},
        "remember": {"type": ["boolean", "null"]},
        "days": {"type": "integer"},
        "via": {"enum": ["sms", 2]},
    },
    "required": ["code"],
}
OTP = Interaction("q", "otp", schema=SCHEMA)


def test_text_takes_the_type_of_its_field():
    given = {"code": " 012345 ", "remember": "no", "days": "0", "via": "2"}
    assert checked_answer(OTP, given) == {"code": "012345", "remember": False, "days": 0, "via": 2}
    assert checked_answer(OTP, {"code": "1", "days": ""}) == {"code": "1"}
    login = {"username": "ada", "password": " as typed "}
    assert checked_answer(Interaction("q", "credentials"), login) == login
    assert checked_answer(Interaction("q", "manual_action"), {}) == {}


@pytest.mark.parametrize(
    ("interaction", "given", "complaint"),
    [
        (Interaction("q", "otp"), {}, "lacks code"),
        (Interaction("q", "otp"), {"code": " "}, "lacks code"),
        (OTP, {"code": "", "remember": "yes"}, "lacks code"),
        (OTP, {"code": "1", "remember": "maybe"}, "remember must be yes or no"),
        (OTP, {"code": "1", "days": "1.5"}, "days must be a whole number"),
        (OTP, {"code": "1", "via": "post"}, "via must be one of sms, 2"),
    ],
)
def test_an_unusable_answer_is_refused(interaction, given, complaint):
    with pytest.raises(InvalidAnswer, match=complaint):
        checked_answer(interaction, given)


def test_only_secrets_are_hidden():
    named = {"BANK_USERNAME": {}, "appPassword": {}, "pat": {"title": "Token"}}
    fields = fields_of(Interaction("q", "credentials", schema={"properties": named}))
    assert [(field.label, field.is_secret) for field in fields] == [
        ("Bank username", False),
        ("App password", True),
        ("Token", True),
    ]
    assert not any(field.is_secret for field in fields_of(OTP))
