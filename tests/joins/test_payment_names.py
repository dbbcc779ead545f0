"""Merchants' names, the words of statements, and the pairing that declines ties."""

import random
from itertools import permutations

import pytest

from pdpp_pipeline.joins.payments.assignment import assign
from pdpp_pipeline.joins.payments.names import families, merchant_names
from pdpp_pipeline.joins.payments.wording import cue_of_text

MERCHANTS = [
    [
        *("SQ *CORNER CAFE", "CORNER CAFE              ANYTOWN      OR", "TST* CORNER CAFE - 2"),
        *("POS DEBIT CORNER CAFE ANYTOWN OR", "CORNER CAFE #12", "CORNER CAFE SAN JOSE CA  0000"),
        *("DEBIT CARD PURCHASE 0000 CORNER CAFE SALEM OR", "CORNER CAFE ANYTOWN", "Corner Cafe"),
        "PURCHASE AUTHORIZED ON 0000 CORNER CAFE OAK PARK IL",
    ],
    ["CORNER BOOKS OAK PARK IL", "PAYPAL *CORNERBOOKS 0000", "SP CORNER BOOKS", "CORNER BOOKS LLC"],
    ["SALT &amp; PEPPER DINER", "SALT AND PEPPER DINER 114", "SALT & PEPPER DI"],
    ["AMZN Mktp US*2K4AB12C3", "Amazon.com*AB12", "AMAZON MKTPL*Z1 Amzn.com/bill WA"],
    ["Amazon Prime*1A2B3"],
    ["TARGET 0000", "TARGET T-0000 SALEM OR", "TARGET.COM  *", "TARGET        0000"],
    ["TRADER JOE'S #552", "TRADER JOE S #143 QPS", "TRADER JOES"],
    ["7-ELEVEN 0000", "7-ELEVEN 0000 ANYTOWN OR"],
    ["NETFLIX.COM", "NETFLIX.COM 866-579-0000 CA", "Netflix 1 0000 CA", "PP*NETFLIX"],
    ["SHELL OIL 0000", "SHELL SERVICE STATION"],
    ["SHELL BEACH CAFE"],
    ["UBER   *TRIP HELP.UBER.COM", "UBER TRIP"],
    ["UBER   *EATS", "UBER EATS"],
    ["DELTA AIR 0000"],
    ["DELTA DENTAL"],
    ["Online Transfer to SAV ...0000", "Online Transfer to SAV"],
    ["DR OKAFOR MD"],
    ["DR NAIR MD"],
    ["Zelle payment from SAM OKAFOR 0000", "Zelle payment to Sam Okafor JPM99a1b2c3"],
    ["CAFÉ MÜLLER", "CAFE MULLER 221"],
    ["寿司 さくら"],
]


def test_each_merchants_spellings_have_one_name_of_their_own():
    names = merchant_names(text.upper() for group in MERCHANTS for text in group)
    fullest = families(set(names.values()))
    found = [{fullest[names[text.upper()]] for text in group} for group in MERCHANTS]
    assert [group for group in found if len(group) > 1] == []
    assert len(set().union(*found)) == len(MERCHANTS)


@pytest.mark.parametrize(
    ("text", "cue"),
    [
        ("AUTOMATIC PAYMENT - THANK", "card_payment"),
        ("NORTH CREDIT CRD AUTOPAY PPD ID: 0000", "card_payment"),
        ("CAPITAL ONE AUTO CARPAY PMT", "banking"),
        ("ACME INSURANCE AUTOPAY", "banking"),
        ("PAYPAL INST XFER TUNESTREAM", "banking"),
        ("ONLINE TRANSFER TO SAV ...0000", "transfer"),
        ("COUNTY TRANSFER STATION", None),
        ("IRS TREAS 310 TAX REF", "income"),
        ("VENMO CASHOUT", "person"),
        ("CREDIT CARD ANNUAL FEE", "fee"),
        ("TOFFEE SHOP", None),
    ],
)
def test_cues(text, cue):
    assert cue_of_text(text) == cue


@pytest.mark.parametrize("seed", range(40))
def test_the_assignment_is_the_best_in_any_order(seed):
    chance = random.Random(seed)
    scores = {(a, b): chance.randint(1, 9) for a in range(4) for b in range(4)}
    scores = dict(chance.sample(sorted(scores.items()), 9))
    edges = [(*pair, score) for pair, score in scores.items()]
    found = assign(edges, int, int)
    best = max(sum(scores.get(p, 0) for p in enumerate(each)) for each in permutations(range(4)))
    assert sum(scores[pair] for pair in (found.pairs | found.tied).items()) == best
    assert assign(edges[::-1], int, int) == found


def test_a_tie_is_declined_unless_its_sides_are_interchangeable():
    edges = [(0, 0, 5), (0, 1, 5), (1, 0, 5), (1, 1, 5)]
    assert assign(edges, int, int).pairs == {}
    assert assign(edges[:2], int, int).pairs == {}
    assert len(assign(edges, int, lambda _: "coffee").pairs) == 2
    close = [(0, 0, 5), (0, 1, 4)]
    assert assign(close, int, int).pairs == {0: 0}
    assert assign(close, int, int, margin=1).pairs == {}
