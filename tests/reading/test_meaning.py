"""The search by meaning, and the vectors behind it."""

import hashlib
import json
import os
import random
import re
import shutil
import subprocess

import dagster as dg
import duckdb
import pytest

from pdpp_pipeline.api import Reader
from pdpp_pipeline.api.reader import Coverage
from pdpp_pipeline.assets.instance import open_instance
from pdpp_pipeline.assets.search import search_definitions
from pdpp_pipeline.assets.specs import Blueprint
from pdpp_pipeline.operations.housekeeping.forget import erase, plan_erasure
from pdpp_pipeline.reading.search import cosines, marks
from pdpp_pipeline.reading.semantic import indexing, vectors
from pdpp_pipeline.reading.semantic.indexing import Indexing
from pdpp_pipeline.reading.semantic.installing import ready_embedder
from pdpp_pipeline.reading.semantic.passages import passages_of
from pdpp_pipeline.runs.rebuild import rebuild
from tests.home.test_places import ODD_NAMES, moved
from tests.in_process import pdpp
from tests.reading.toy_model import write_model
from tests.support import MAYBE_TEXT, PDPP, delete, eventually, program, record, shared, stream

TEXTS = {
    "bread": "The loaf came out of the oven",
    "flight": "Boarding starts at the airport soon",
    "dentist": "My toothache is back",
    "other": "Nothing much happened today",
}


def chat(**search):
    fields = dict.fromkeys(("text", "note", "chat"), MAYBE_TEXT)
    search = {"lexical_fields": ["text"], "thread_field": "chat"} | search
    return stream(when="at", fields=fields, query={"search": search})


def said(key, text, year=2020, **more):
    return record(key, text=text, at=f"{year}-01-01T00:00:00Z", **more)


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


@pytest.fixture(autouse=True)
def same_priority(monkeypatch):
    """The tests that follow run in this process too."""
    monkeypatch.setattr(os, "nice", lambda _: 0)


@pytest.fixture
def model(bench):
    return write_model(bench.folder / "toy")


@pytest.fixture
def index(bench, model):
    def run(source, progress=lambda: None, **options):
        work = Indexing([source.connection], ready_embedder(bench.home, str(model), print), print)
        work.run(progress, **options)
        return work.tallies[source.name].embedded

    return run


@pytest.fixture
def source(bench):
    source = bench.add(chat())
    source.send(*(said(key, text, 2020 + n) for n, (key, text) in enumerate(TEXTS.items())))
    return source


def find(bench, text, **options):
    return Reader(bench.home.root).search(text, mode="meaning", **options)


def stored(bench):
    """As another tool would read them."""
    files = list(map(str, bench.home.root.glob("vectors/*/*/*.parquet")))
    query = "SELECT text_sha256 FROM read_parquet(?) ORDER BY 1"
    return [text for (text,) in duckdb.execute(query, [files]).fetchall()] if files else []


def test_without_an_index_any_form_of_any_word_is_found_and_the_search_says_so(bench):
    bench.add(chat()).send(
        said("both", "She bakes in two cities"),
        said("one", "A baked apple"),
        said("none", "When did the bakery shut?"),
        said("unspaced", "明日は東京タワーへ"),
    )
    with pytest.warns(UserWarning, match="no index of meanings"):
        hits = find(bench, "When did Ada start baking in the city?")
        assert [hit.key for hit in find(bench, "東京に行く")] == ["unspaced"]
        assert find(bench, "zebra") == find(bench, " ?") == find(bench, "\udc80") == []
    assert [hit.key for hit in hits] == ["both", "one"]
    assert hits.coverage == Coverage(model=None, embedded=0, texts=4)
    assert marks("Él bakes in Cítiés", "baking city", "meaning") == [(3, 8), (12, 18)]
    assert not (bench.home.root / "models").exists()


def test_the_command_indexes_once_and_the_search_finds_what_shares_no_word(bench, source, model):
    made = pdpp(bench, "index", "--model", model, "--json")
    assert made["connections"] == {"c": {"texts": 4, "covered": 4, "embedded": 4}}
    assert stored(bench) == sorted(map(sha256, TEXTS.values()))
    shutil.rmtree(model)
    hits = pdpp(bench, "search", "--meaning", "sourdough", "--json")
    assert (hits[0]["key"], hits[0]["time"]) == ("bread", "2020-01-01T00:00:00Z")
    assert "covers 4 of 4 texts" in bench.stderr
    assert [hit.key for hit in find(bench, "sourdough", since="2021", until="2021")] == ["flight"]

    rebuild(bench.home, "c", source.connection.manifest)
    shutil.rmtree(bench.home.root / "search")
    source.send(said("copy", TEXTS["bread"]), said("dentist", "A new leash"), delete("other"))
    assert "4 of 4 texts have vectors; 1 were embedded" in pdpp(bench, "index", "c")
    assert stored(bench) == sorted(map(sha256, [TEXTS["bread"], TEXTS["flight"], "A new leash"]))
    assert find(bench, "puppy")[0].key == "dentist"
    assert find(bench, "sourdough")[-1].snippet == TEXTS["bread"]  # The repeat.
    with open_instance(bench.home) as instance:
        event = instance.get_latest_materialization_event(dg.AssetKey(["c", "_vectors"]))
    assert event.asset_materialization.metadata["embedded"].value == 1

    other = write_model(bench.folder / "other", seed=1)
    assert "3 were embedded" in pdpp(bench, "index", "--model", other)
    assert find(bench, "plane")[0].key == "flight"


def test_a_model_that_cannot_be_used_is_refused_and_changes_nothing(bench, source, model, index):
    index(source)
    pdpp(bench, "index", "--model", "./nowhere", status=2)
    assert "is no folder" in bench.stderr
    pdpp(bench, "index", "--model", source.folder, status=2)
    assert "has no model.onnx" in bench.stderr
    (model / "model.onnx").write_text("version https://git-lfs.github.com/spec/v1")
    pdpp(bench, "index", "--model", model, status=1)
    assert "cannot be used" in bench.stderr
    assert find(bench, "sourdough")[0].key == "bread"


def test_indexing_goes_newest_first_and_on_from_where_it_stopped(bench, source, index, monkeypatch):
    monkeypatch.setattr(indexing, "_CHARACTERS_A_PART", 1)
    monkeypatch.setattr(indexing, "_TEXTS_A_ROUND", 2)
    monkeypatch.setattr(vectors, "_MOST_SMALL_PARTS", 2)
    source.send(said("old 1", "So long a wait", 2001), said("old 2", "A wait at the kennel", 2002))
    assert index(source, seconds=0) == 1 and stored(bench) == [sha256(TEXTS["other"])]
    assert index(source, seconds=0) == 1
    hits = find(bench, "wait with puppy")  # Both have the word, and are embedded on demand.
    assert hits[0].key == "old 2" and "covers 2 of 6 texts (33%)" in hits.notes[0]
    assert index(source) == 4 and len(set(stored(bench))) == len(stored(bench)) == 6

    part, *others = bench.home.root.glob("vectors/c/*/*.parquet")
    assert len(others) < 2
    part.write_bytes(part.read_bytes()[:-20])
    assert "is damaged" in find(bench, "puppy").notes[1]
    assert index(source) and len(stored(bench)) == 6


def test_forgetting_removes_vectors_also_while_they_are_being_made(
    bench, source, index, monkeypatch
):
    monkeypatch.setattr(indexing, "_CHARACTERS_A_PART", 1)
    waiting = ["other", "bread"]  # The first has its vector by then, and the second has been read.

    def forget():
        while waiting and stored(bench):
            erase(bench.home, plan_erasure(bench.home, "c", "items", waiting.pop()))
        assert sha256(TEXTS["bread"]) not in stored(bench)

    index(source, forget)
    assert stored(bench) == sorted(map(sha256, [TEXTS["flight"], TEXTS["dentist"]]))
    assert {hit.key for hit in find(bench, "sourdough")} == {"flight", "dentist"}
    erase(bench.home, plan_erasure(bench.home, "c", "items", "flight"))
    assert stored(bench) == [sha256(TEXTS["dentist"])]
    assert not list(bench.home.root.glob("search/c/.vectors/*"))
    erase(bench.home, plan_erasure(bench.home, "c", None, None))
    assert not list((bench.home.root / "vectors").iterdir())


def test_an_answer_is_found_by_its_neighbour_and_a_passage_in_a_long_text(
    bench, index, monkeypatch
):
    filler = "Some words about little. " * 200
    source = bench.add(chat())
    source.send(
        said("question", "Which airport was it?", chat="trip"),
        *(said(f"aside {n}", f"Aside number {n}", chat="another") for n in range(30)),
        said("answer", "Lisbon, in the end", chat="trip"),
        said("long", f"{filler}Then the dentist saw the toothache. {filler}"),
        said("quoted", "Yes.\n\nOn Mon, 5 May 2025, Bo <b@example.org> wrote:\n> dog leash kennel"),
        said("own", "We walked the dog today and it was good"),
    )
    index(source)
    for all_compared in 6000, 0:  # With 0, the vectors' signs choose which are compared.
        monkeypatch.setattr(cosines, "_ALL_COMPARED", all_compared)
        monkeypatch.setattr(cosines, "_LIKELY_BY_SIGNS", 3)
        monkeypatch.setattr(cosines, "_SAMPLE", 5)
        assert [hit.key for hit in find(bench, "plane", limit=2)] == ["question", "answer"]
        assert find(bench, "puppy")[0].key == "own"
    (long,) = find(bench, "clinic", limit=1)
    assert long.key == "long" and long.snippet != passages_of(filler)[0][:180]
    assert stored(bench).count(sha256(f"{filler}Then the dentist saw the toothache. {filler}")) > 9


def test_semantic_fields_choose_what_is_embedded(bench, index):
    source = bench.add(chat(lexical_fields=[], semantic_fields=["note", "nte"]))
    source.send(said("a", "dog", note="oven"), said("b", "oven", note="dog"), said("c", "oven"))
    assert index(source) == 2
    hits = find(bench, "sourdough")
    assert hits[0].key == "a" and "has no field 'nte'" in hits.notes[1]
    assert Reader(bench.home.root).search("oven") == []


def test_the_sensor_embeds_new_texts_only_once_the_owner_has_indexed(bench, source, index):
    blueprint = Blueprint.of(source.connection)
    own = search_definitions(blueprint, 60)
    definitions = dg.Definitions.merge(own, dg.Definitions([dg.AssetSpec(blueprint.trace_key)]))
    job = definitions.resolve_job_def("c_search_vectors")
    with open_instance(bench.home) as instance:

        def asked_for():
            Reader(bench.home.root).search("word")  # The word index comes first.
            context = dg.build_sensor_context(instance, definitions=definitions)
            return [run.job_name for run in own.sensors[0].evaluate_tick(context).run_requests]

        assert asked_for() == []
        assert not job.execute_in_process(instance=instance).get_asset_materialization_events()
        index(source)
        assert asked_for() == []
        source.send(said("new", "A leash"))
        assert asked_for() == [job.name]
        (event,) = job.execute_in_process(instance=instance).get_asset_materialization_events()
        assert event.materialization.metadata["embedded"].value == 1 and asked_for() == []


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Yes.\r\n\r\nOn Mon, 5 May 2025, Bo <b@x.org> wrote:\r\n> Tea?\r\n> Now?", "Yes."),
        ("On 5 May, Bo wrote:\n> Tea?\nYes.\n> Cake?\nNo.", "Yes. No."),
        pytest.param("On 5 May, Bo wrote:\n" + "> Tea?\n" * 300 + "Yes.", "Yes.", id="below"),
        ("Ja.\n-- \nAda\n0123\n\nAm 05.05.2025 schrieb Bo <b@x.org>:\n> Tee?", "Ja."),
        (
            "Yes.\n\n-----Original Message-----\nFrom: Bo\nSent: Monday\nSubject: Tea\n\nTea?",
            "Yes.",
        ),
        ("Yes.\n\nFrom: Bo\nSent: Monday\nSubject: RE: Tea\n\nTea?", "Yes."),
        ("Yes.\n\nSent from my phone\n", "Yes."),
        ("> Only a quotation", "> Only a quotation"),
        ("Above\n---\nbelow a rule", "Above --- below a rule"),
        ("On the wall he wrote:\nno quotation", "On the wall he wrote: no quotation"),
        (
            "See\n---- Forwarded message ----\nFrom: Bo\nSubject: Tea\n\nTea?",
            "See ---- Forwarded message ---- From: Bo Subject: Tea Tea?",
        ),
        (" \n", ""),
    ],
)
def test_quoted_replies_and_signatures_are_dropped(text, kept):
    assert passages_of(text) == [kept]


def test_passages_are_short_and_lose_nothing():
    dice = random.Random(0)
    for _ in range(50):
        words = dice.sample(["a", "words", "é", "東京タワー" * 90, "x" * 900, "well-kept", "\n"], 2)
        text = " ".join(dice.choices(words, k=dice.randrange(1, 80)))
        passages = passages_of(text)
        assert "".join("".join(passages).split()) == "".join(text.split())
        assert passages and max(map(len, passages)) <= 770


@pytest.mark.system
def test_a_killed_index_goes_on_and_holds_up_no_sync(bench, model):
    source = bench.add(chat())
    source.send(*(said(str(n), f"{n} {'the dough ' * 500}") for n in range(1000)))
    with bench.start("index", "--model", model) as process:
        eventually(lambda: any(bench.home.root.glob("vectors/c/*/*.parquet")), 600)
        process.kill()
    kept = len(set(stored(bench)))
    with bench.start("index", "--json") as process:
        source.send()
        made = json.loads(process.communicate()[0])["connections"]["c"]
    assert 0 < kept < 1000 and made == {"texts": 1000, "covered": 1000, "embedded": 1000 - kept}


@pytest.mark.system
def test_the_default_model_finds_a_chat_that_has_few_of_the_words(bench):
    export = shared("samples/chatgpt/classic-2025.zip")
    bench.pdpp("add", "chats", "chatgpt", "--set", f"path={export}")
    bench.pdpp("sync", "chats", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert not re.search("onnxruntime|tokenizers|huggingface|quotequail|Stemmer", bench.stderr)
    bench.pdpp("index")
    for question in "sourdough bread baking", "making a loaf at home":
        hit = find(bench, question)[0]
        assert "Sourdough timing" in (hit.title, hit.snippet)


@pytest.mark.system
def test_a_read_only_home_in_an_odd_place_is_searched_by_meaning(bench, source, index):
    moved(bench, ODD_NAMES[1])
    index(source)
    shutil.rmtree(bench.home.root / "search")
    subprocess.run(["chmod", "-R", "a-w", bench.home.root], check=True)
    # Root would write all the same.
    limited = [] if os.geteuid() else [program("setpriv"), "--bounding-set=-dac_override"]
    command = [*limited, *PDPP, "--home", bench.home.root]
    try:
        found = subprocess.check_output([*command, "search", "--meaning", "plane", "--json"])
        refused = subprocess.run([*command, "index"], capture_output=True, text=True)
    finally:
        subprocess.run(["chmod", "-R", "u+w", bench.home.root], check=True)
    assert json.loads(found)[0]["key"] == "flight" and "is read-only" in refused.stderr
