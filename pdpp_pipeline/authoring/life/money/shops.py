"""The invented shops, and the ways in which statements spell them."""

from typing import NamedTuple


class Shop(NamedTuple):
    name: str
    category: str
    visits_a_week: float
    prices: range | tuple[int, ...]
    spellings: tuple[str, ...]  # With a store's {number}, a {town} and its state, or a {code}.


TOWNS = ("MADISON WI", "SUN PRAIRIE WI", "EVANSTON IL", "OAK PARK IL")
# Several share a word, and some a price.
SHOPS = (
    Shop(
        *("Juniper Coffee", "Coffee", 2.5, (450, 450, 525, 875)),
        ("SQ *JUNIPER COFFEE", "SQ *JUNIPER COFFEE {town}", "JUNIPER COFFEE #{number}"),
    ),
    Shop(
        "Juniper Books",
        "Books",
        0.2,
        range(900, 6000),
        ("JUNIPER BOOKS {town}", "SP JUNIPER BOOKS"),
    ),
    Shop(
        "Harbor Coffee",
        "Coffee",
        0.5,
        (450, 600),
        ("TST* HARBOR COFFEE - {number}", "HARBOR COFFEE"),
    ),
    Shop(
        *("Greenfield Market", "Groceries", 1.6, range(1200, 16000)),
        ("GREENFIELD MARKET #{number}", "GREENFIELD MARKET {number} {town}", "GREENFIELD MARK"),
    ),
    Shop("Greenfield Dental", "Health", 0.05, range(6000, 30000), ("GREENFIELD DENTAL LLC",)),
    Shop(
        "Northstar Fuel",
        "Car",
        0.7,
        (2000, 4000, 3317, 4186),
        ("NORTHSTAR FUEL {number}0{number}",),
    ),
    Shop(
        *("Salt & Ember", "Eating out", 0.6, range(2400, 9500)),
        ("TST* SALT & EMBER", "SALT &amp; EMBER", "SALT & EMBER {town}"),
    ),
    Shop("Noodle Lantern", "Eating out", 0.6, range(1100, 3400), ("NOODLE LANTERN  {town}",)),
    Shop(
        "Metro Transit", "Transport", 1.0, (275,), ("METRO TRANSIT*{code}", "METRO TRANSIT {town}")
    ),
    Shop(
        *("Tack and Timber Hardware", "Home", 0.3, range(500, 12000)),
        ("TACK AND TIMBER HARDWA", "TACK & TIMBER HARDWARE #{number}", "PAYPAL *TACKANDTIMBER"),
    ),
    Shop("Wren Pharmacy", "Health", 0.3, range(400, 4500), ("WREN PHARMACY #{number} {town}",)),
)
CASH_SHOPS = (("Farmers' market", "Groceries"), ("Barber", "Health"), ("Food cart", "Eating out"))
PRODUCTS = (
    *("Cast iron pan", "USB-C cable, 2 m", "Wool socks", "Bird seed", "Notebook, dotted"),
    *("Bicycle light", "Green tea", "Picture hooks", "Water filter", "Jigsaw puzzle"),
)
