import base64
import random
import string

import pytest

from pdpp_pipeline.runs.process.masking import Secrets
from tests.support import record

PASSWORD = {"credentials_schema": {"properties": {"PASSWORD": {"format": "password"}}}}


def test_a_plain_word_is_masked_in_basic_authentication(bench):
    source = bench.add(top=PASSWORD, env={"PASSWORD": "sunflower"})
    source.script("""
        import base64
        start()
        header = "Authorization: Basic " + base64.b64encode(b"me:sunflower").decode()
        print(header, file=sys.stderr)
        send(record("a", text="a sunflower"), {"type": "PROGRESS", "message": header}, done(1))
    """)
    assert "echoed: 2" in source.sync().notes[-1]
    assert bench.files_with(base64.b64encode(b"sunflower").decode()) == []
    assert source.rows("id, text") == [record("a", text="a sunflower")["data"]]


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
def test_no_byte_of_a_secret_can_be_decoded_at_any_alignment(encode):
    chance = random.Random(1)
    for _ in range(200):
        alphabet = chance.choice([string.ascii_lowercase, string.digits, string.printable[:94]])
        secret = "".join(chance.choices(alphabet, k=chance.randint(3, 20)))
        before, after = b"u" * chance.randint(0, 5) + b":", b"!" * chance.randint(0, 2)
        masked = Secrets([secret]).mask_text(encode(before + secret.encode() + after).decode())
        for byte in range(len(before), len(before) + len(secret)):
            assert "*" in masked[byte * 8 // 6 : (byte * 8 + 7) // 6 + 1]
