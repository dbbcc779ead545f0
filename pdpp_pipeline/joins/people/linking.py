"""The rules that make identities one person, the surest first. A doubt is left apart."""

import re
from collections import defaultdict
from itertools import combinations

from pdpp_pipeline.joins.people.by_name import join_by_name
from pdpp_pipeline.joins.people.evidence import CARD, EMAIL, PHONE, Evidence, Identity
from pdpp_pipeline.joins.people.groups import MOST_NAMESAKES, Group, Groups, Link
from pdpp_pipeline.joins.people.names import is_role, names_several

# As code hosts write it: an optional number, the login, and the host's name as the account's kind.
_NOREPLY = re.compile(r"(?:\d+[+-])?(?P<login>[^@+]+)@users\.noreply\.(?P<kind>[^.]+)\..+")
_IGNORES_DOTS = ("gmail.com", "googlemail.com")


def link(evidence: Evidence) -> list[Group]:
    identities = [evidence.identities[key] for key in sorted(evidence.identities)]
    groups = Groups(identities)
    _join_the_owner(groups, identities)
    _join_what_profiles_list(groups, identities)
    _join_noreply_addresses(groups, identities, evidence)
    _join_one_mailbox(groups, identities)
    join_by_name(groups, evidence)
    return groups.all()


def _join_the_owner(groups: Groups, identities: list[Identity]) -> None:
    for identity in identities:
        if identity.kind == EMAIL and identity.is_shared:
            identity.owner_because = None  # Others send from it too.
    own = [identity for identity in identities if identity.owner_because]
    for identity in own:
        if identity is not own[0]:
            groups.merge(groups.of[own[0]], groups.of[identity])
        groups.of[identity].links[identity] = Link("certain", identity.owner_because or "")


def _join_what_profiles_list(groups: Groups, identities: list[Identity]) -> None:
    listers: dict[Identity, list[Identity]] = defaultdict(list)
    # Accounts before cards, which are typed by hand.
    for profile in sorted(identities, key=lambda identity: identity.kind == CARD):
        if not (profile.is_bot or any(map(names_several, profile.own_names))):
            for listed in dict.fromkeys(profile.listed):
                listers[listed].append(profile)
    for listed, profiles in sorted(listers.items(), key=lambda item: item[0].kind == PHONE):
        profiles = [profile for profile in profiles if _may_be_theirs(listed, profile)]
        for profile in _agreeing(listed, profiles):
            what = "a contact card" if profile.kind == CARD else f"a {profile.kind} profile"
            noun = "number" if listed.kind == PHONE else "address"
            groups.join(listed, profile, f"{what} gives the {noun}")


def _may_be_theirs(listed: Identity, profile: Identity) -> bool:
    if listed.is_shared:
        return False
    agree = any(a.shares_a_word_with(b) for a in listed.names for b in profile.names)
    if listed.kind == EMAIL and is_role(listed.handle) and listed.own_names and profile.names:
        return agree  # Not when it signs as "Support".
    # A card may hold the address of a partner or an assistant.
    return agree or profile.kind != CARD or not (listed.names and profile.names)


def _agreeing(listed: Identity, profiles: list[Identity]) -> list[Identity]:
    """Those that one address joins. None, when it is plain that they are several people."""
    if len(profiles) > MOST_NAMESAKES:
        return []
    pairs = list(combinations(profiles, 2))
    if listed.kind == PHONE:  # A household or an office has one number.
        return profiles if all(_same_given_name(a, b) for a, b in pairs) else []
    spelt = [p for p in profiles if any(map(listed.spelling_of, p.names))]
    for a, b in pairs:
        if not Group([a]).workspaces.isdisjoint(Group([b]).workspaces):
            return spelt if len(spelt) == 1 else []
        if a.names and b.names and not _same_given_name(a, b):
            # Bob and Robert, at an address that is plainly one person's.
            if not (
                spelt and a.names[0].family == b.names[0].family and CARD not in (a.kind, b.kind)
            ):
                return spelt
        elif is_role(listed.handle) and not _same_given_name(a, b):
            return []
    return profiles


def _same_given_name(a: Identity, b: Identity) -> bool:
    return any(x.has_the_given_name_of(y) for x in a.names for y in b.names)


def _join_noreply_addresses(groups: Groups, identities: list[Identity], evidence: Evidence) -> None:
    first: dict[tuple[str, str], Identity] = {}
    for identity in identities:
        if identity.kind == EMAIL and (match := _NOREPLY.fullmatch(identity.value)):
            key = match["kind"], match["login"]
            account = evidence.identities.get(key) or first.setdefault(key, identity)
            groups.join(account, identity, "a noreply address holds the login")


def _join_one_mailbox(groups: Groups, identities: list[Identity]) -> None:
    mailboxes: dict[tuple[str, str], list[Identity]] = defaultdict(list)
    for identity in identities:
        if identity.kind == EMAIL and not _NOREPLY.fullmatch(identity.value):
            box, domain = identity.handle.partition("+")[0], identity.domain or ""
            if domain in _IGNORES_DOTS:
                box, domain = box.replace(".", ""), _IGNORES_DOTS[0]
            if box:
                mailboxes[box, domain].append(identity)
    for (box, _), addresses in mailboxes.items():
        if len(addresses) < 2:
            continue
        is_owners = any(groups.of[address].is_owner for address in addresses)
        names = list({name.key: name for each in addresses for name in each.names}.values())
        # A relay, or a household, tells its people apart by the tag.
        is_shared = any(address.is_shared for address in addresses) or not all(
            a.has_the_given_name_of(b) or a.spelling_in(box) or b.spelling_in(box)
            for a, b in combinations(names[:MOST_NAMESAKES], 2)
        )
        if is_owners or not (is_shared or is_role(box)):
            for address in addresses[1:]:
                groups.join(addresses[0], address, "one mailbox, with a +tag or other dots")
