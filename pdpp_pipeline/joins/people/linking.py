"""The rules that make identities one person, the surest first. A doubt is left apart."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import combinations

from pdpp_pipeline.joins.people.evidence import CARD, EMAIL, PHONE, Evidence, Identity
from pdpp_pipeline.joins.people.names import Name, Spelling, is_role, names_several

# As code hosts write it: an optional number, the login, and the host's name as the account's kind.
_NOREPLY = re.compile(r"(?:\d+[+-])?(?P<login>[^@+]+)@users\.noreply\.(?P<kind>[^.]+)\..+")
_IGNORES_DOTS = ("gmail.com", "googlemail.com")
_MOST_NAMESAKES = 8


@dataclass(frozen=True)
class Link:
    certainty: str
    reason: str


@dataclass(eq=False)
class Group:
    members: list[Identity]
    links: dict[Identity, Link] = field(default_factory=dict)

    @property
    def is_owner(self) -> bool:
        return any(member.owner_because for member in self.members)

    @property
    def workspaces(self) -> set[tuple[str, str]]:
        """An account that names none is in that of its connection."""
        return {
            (member.kind, member.workspace or connection)
            for member in self.members
            for connection in member.connections
            if member.is_profile and member.kind != CARD
        }


class _Groups:
    def __init__(self, identities: Iterable[Identity]) -> None:
        self.of = {identity: Group([identity]) for identity in identities}

    def all(self) -> list[Group]:
        return list(dict.fromkeys(self.of.values()))

    def join(self, kept: Identity, other: Identity, reason: str) -> None:
        """Two accounts in one workspace are two people, whatever else they share."""
        first, second = self.of[kept], self.of[other]
        if first is not second and first.workspaces.isdisjoint(second.workspaces):
            self.merge(first, second)
            for identity in (kept, other):
                first.links.setdefault(identity, Link("certain", reason))

    def merge(self, first: Group, second: Group) -> None:
        first.members += second.members
        first.links |= second.links
        self.of |= dict.fromkeys(second.members, first)


def link(evidence: Evidence) -> list[Group]:
    identities = [evidence.identities[key] for key in sorted(evidence.identities)]
    groups = _Groups(identities)
    _join_the_owner(groups, identities)
    _join_what_profiles_list(groups, identities)
    _join_noreply_addresses(groups, identities, evidence)
    _join_one_mailbox(groups, identities)
    _join_by_name(groups, evidence)
    return groups.all()


def _join_the_owner(groups: _Groups, identities: list[Identity]) -> None:
    for identity in identities:
        if identity.kind == EMAIL and identity.is_shared:
            identity.owner_because = None  # Others send from it too.
    own = [identity for identity in identities if identity.owner_because]
    for identity in own:
        if identity is not own[0]:
            groups.merge(groups.of[own[0]], groups.of[identity])
        groups.of[identity].links[identity] = Link("certain", identity.owner_because or "")


def _join_what_profiles_list(groups: _Groups, identities: list[Identity]) -> None:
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
    if len(profiles) > _MOST_NAMESAKES:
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


def _join_noreply_addresses(
    groups: _Groups, identities: list[Identity], evidence: Evidence
) -> None:
    first: dict[tuple[str, str], Identity] = {}
    for identity in identities:
        if identity.kind == EMAIL and (match := _NOREPLY.fullmatch(identity.value)):
            key = match["kind"], match["login"]
            account = evidence.identities.get(key) or first.setdefault(key, identity)
            groups.join(account, identity, "a noreply address holds the login")


def _join_one_mailbox(groups: _Groups, identities: list[Identity]) -> None:
    mailboxes: dict[tuple[str, str], list[Identity]] = defaultdict(list)
    for identity in identities:
        if identity.kind == EMAIL and not _NOREPLY.fullmatch(identity.value):
            box, domain = identity.handle.partition("+")[0], identity.value.rpartition("@")[2]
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
            for a, b in combinations(names[:_MOST_NAMESAKES], 2)
        )
        if is_owners or not (is_shared or is_role(box)):
            for address in addresses[1:]:
                groups.join(addresses[0], address, "one mailbox, with a +tag or other dots")


def _join_by_name(groups: _Groups, evidence: Evidence) -> None:
    bearers: dict[tuple[str, str], dict[Group, list[Name]]] = defaultdict(dict)
    for group in groups.all():
        for name in _names_of(group):
            bearers[name.key].setdefault(group, []).append(name)
    candidates = [
        (named, backed)
        for named in bearers.values()
        if 1 < len(named) <= _MOST_NAMESAKES and not _are_namesakes(named)
        if len(backed := _backed(named)) > 1
    ]
    met = evidence.on_one_event([m for g in named for m in g.members] for named, _ in candidates)
    together = {frozenset(groups.of[identity] for identity in each) for each in met}
    namesakes = {group for each in together if len(each) > 1 for group in each}
    for named, backed in candidates:
        current = list(dict.fromkeys(groups.of[group.members[0]] for group in backed))
        if not namesakes.isdisjoint(named) or _share_a_workspace(current):
            continue
        main = max(current, key=lambda g: (g.is_owner, len(g.members), _events_of(g)))
        for group in current:
            if group is not main:
                found = Link("likely", "the same full name, and an address or login that spells it")
                group.links = dict.fromkeys(group.members, found)
                groups.merge(main, group)


def _names_of(group: Group) -> Iterator[Name]:
    for member in group.members:
        if not member.is_automated or member.owner_because:
            yield from member.names


def _are_namesakes(named: dict[Group, list[Name]]) -> bool:
    """Whether anything shows that two of them differ. Then the name tells nothing of the rest."""
    if _share_a_workspace(list(named)):
        return True
    for (a, a_names), (b, b_names) in combinations(named.items(), 2):
        if all(x.contradicts(y) for x in a_names for y in b_names):
            return True
        if _domains(a) & _domains(b) or all(_has_a_card(group) for group in (a, b)):
            return True
    return False


def _share_a_workspace(groups: list[Group]) -> bool:
    return any(a.workspaces & b.workspaces for a, b in combinations(groups, 2))


def _domains(group: Group) -> set[str]:
    return {member.value.rpartition("@")[2] for member in group.members if member.kind == EMAIL}


def _has_a_card(group: Group) -> bool:
    return any(member.kind == CARD for member in group.members)


def _backed(named: dict[Group, list[Name]]) -> list[Group]:
    """Those that have more than a display name for it, provided that one spells it fully."""
    spelling = {
        group: max(member.spelling_of(name) for member in group.members for name in names)
        for group, names in named.items()
    }
    if Spelling.FULLY not in spelling.values():
        return []
    return [
        group
        for group, names in named.items()
        if spelling[group]
        or group.is_owner
        or any(m.is_profile and set(m.names) & set(names) for m in group.members)
    ]


def _events_of(group: Group) -> int:
    return sum(member.activity.sent + member.activity.received for member in group.members)
