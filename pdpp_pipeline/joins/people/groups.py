"""Identities that are taken for one person, with the reason for each."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from pdpp_pipeline.joins.people.evidence import CARD, Identity

MOST_NAMESAKES = 8  # More that share a name or an address are not compared, and stay apart.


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


class Groups:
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
