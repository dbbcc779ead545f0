"""From groups of identities to people: their ids and names, and the owner's corrections."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pdpp_pipeline.joins.decisions import Decision
from pdpp_pipeline.joins.model import Inputs
from pdpp_pipeline.joins.people.evidence import CARD, Activity, Identity
from pdpp_pipeline.joins.people.groups import Group, Link
from pdpp_pipeline.joins.people.names import full_name, is_relayed, tidied
from pdpp_pipeline.joins.timeline import OWNER

_ALONE = Link("certain", "its own; nothing else is joined through it")


@dataclass(eq=False)
class Person:
    id: str
    links: dict[Identity, Link]
    chosen_name: str | None = None

    @cached_property
    def activity(self) -> Activity:
        total = Activity()
        for identity in self.links:
            total.add(identity.activity)
        return total

    @property
    def identities(self) -> list[Identity]:
        return [identity for identity in self.links if identity.kind != CARD]

    def row(self) -> dict[str, Any]:
        is_owner, identities = self.id == OWNER, self.identities
        return {
            "id": self.id,
            "name": self.chosen_name or self._name(),
            "is_owner": is_owner,
            "is_automated": not is_owner and all(each.is_automated for each in identities),
            "first_seen": self.activity.first,
            "last_seen": self.activity.last,
            "sent_count": self.activity.sent,
            "received_count": self.activity.received,
            "identity_count": len(identities),
        }

    def identity_rows(self) -> Iterator[dict[str, Any]]:
        for identity in self.identities:
            yield {
                "person_id": self.id,
                "kind": identity.kind,
                "value": identity.value,
                "certainty": self.links[identity].certainty,
                "reason": self.links[identity].reason,
                "connections": sorted(identity.connections),
            }

    def _name(self) -> str:
        """A full name before any other; then a profile's, their own, and the commonest."""
        choices = [
            (full_name(text) is None, not each.is_profile, rank, -count, text)
            for each in self.links
            if not each.is_shared
            for rank, texts in enumerate((each.own_names, each.called))
            for text, count in texts.items()
            if not is_relayed(text)
        ]
        if choices:
            return tidied(min(choices)[-1])
        return "You" if self.id == OWNER else min(each.value for each in self.identities)


def persons_of(groups: list[Group], inputs: Inputs) -> list[Person]:
    """The owner is among them, even with no identity."""
    persons = [
        Person(
            OWNER if group.is_owner else _id_of(group.members),
            {member: group.links.get(member, _ALONE) for member in group.members},
        )
        for group in groups
    ]
    own = next((person for person in persons if person.id == OWNER), None)
    if own is None:
        persons.append(own := Person(OWNER, {}))
    if inputs.decisions:
        by_digest = {inputs.digest(each.subject): each for p in persons for each in p.identities}
        holders = {identity: person for person in persons for identity in person.links}
        for decision in inputs.decisions:
            subjects = [by_digest[each] for each in decision.subjects if each in by_digest]
            named = [holders[identity] for identity in subjects]
            if inputs.digest(OWNER) in decision.subjects:
                named.insert(0, own)
            persons += _apply(decision, subjects, named, holders)
    return sorted((p for p in persons if p.identities or p is own), key=lambda p: p.id)


def _apply(
    decision: Decision,
    subjects: list[Identity],
    named: list[Person],
    holders: dict[Identity, Person],
) -> list[Person]:
    """Returns the people that it makes."""

    def move(identities: list[Identity], target: Person, reason: str) -> None:
        for identity in identities:
            del holders[identity].links[identity]
            holders[identity], target.links[identity] = target, Link("owner", reason)

    if not named:
        return []
    if decision.verb == "split" and subjects:
        move(subjects, new := Person(_id_of(subjects, decision.at), {}), "you split it off")
        return [new]
    if decision.verb == "rename":
        Counter(named).most_common(1)[0][0].chosen_name = decision.value
    elif decision.verb == "join":
        kept = next((person for person in named if person.id == OWNER), named[0])
        doubted = [i for i in subjects if i in kept.links and kept.links[i].certainty == "likely"]
        move(doubted, kept, "you confirmed it")
        for person in dict.fromkeys(named):
            if person is not kept:
                kept.chosen_name = kept.chosen_name or person.chosen_name
                move(list(person.links), kept, "you joined them")
    return []


def _id_of(identities: list[Identity], salt: object = "") -> str:
    """From the identity that was collected first, so that later syncs do not change it."""
    first = min(
        identities, key=lambda i: (i.kind == CARD, i.collected, not i.is_profile, i.subject)
    )
    return f"per_{hashlib.sha256(f'{first.subject}{salt}'.encode()).hexdigest()[:12]}"
