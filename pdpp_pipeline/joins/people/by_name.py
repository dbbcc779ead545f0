"""Joins groups that bear one full name, where more speaks for it and nothing against."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import combinations, permutations, product

from pdpp_pipeline.joins.people.evidence import CARD, Evidence
from pdpp_pipeline.joins.people.groups import MOST_NAMESAKES, Group, Groups, Link
from pdpp_pipeline.joins.people.names import Name, Spelling

_FEWEST_COLLEAGUES = 3


def join_by_name(groups: Groups, evidence: Evidence) -> None:
    bearers: dict[tuple[str, str], dict[Group, list[Name]]] = defaultdict(dict)
    staff: Counter[tuple[object, str]] = Counter()  # By workspace and mail domain.
    for group in groups.all():
        if workspaces := group.workspaces:
            staff.update(product(workspaces, _domains(group)))
        for name in _names_of(group):
            bearers[name.key].setdefault(group, []).append(name)
    candidates = [
        (named, backed)
        for named in bearers.values()
        if 1 < len(named) <= MOST_NAMESAKES and not _are_namesakes(named)
        if len(backed := _backed(named, staff)) > 1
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
    return {member.domain for member in group.members if member.domain}


def _has_a_card(group: Group) -> bool:
    return any(member.kind == CARD for member in group.members)


def _backed(named: dict[Group, list[Name]], staff: Counter[tuple[object, str]]) -> list[Group]:
    """Those that have more than a display name for it, provided that one spells it fully.

    At the domain of an account's colleagues, the given name is enough.
    """
    spelling = {
        group: max(member.spelling_of(name) for member in group.members for name in names)
        for group, names in named.items()
    }
    if Spelling.FULLY not in spelling.values():
        for account, mailbox in permutations(named, 2):
            colleagues = map(staff.__getitem__, product(account.workspaces, _domains(mailbox)))
            if spelling[mailbox] and max(colleagues, default=0) >= _FEWEST_COLLEAGUES:
                return [account, mailbox]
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
