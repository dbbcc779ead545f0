"""The pages on which the owner reads their data: one module for each."""

from starlette.routing import Route

from pdpp_pipeline.web.owner import (
    files,
    home,
    matches,
    money,
    payment,
    people,
    rows,
    search,
    thread,
    timeline,
)

ROUTES = (
    Route("/", home.page),
    Route("/search", search.page),
    Route("/open/{name}/{stream}", thread.open_row),
    Route("/thread/{name}/{stream}", thread.page),
    Route("/files/{name}/{blob}", files.attachment),
    Route("/timeline", timeline.page),
    Route("/people", people.listing),
    Route("/people/{who:path}", people.page),
    Route("/money", money.page),
    Route("/money/{payment}", payment.page),
    Route("/matches", matches.page),
    Route("/matches", matches.decide, methods=["POST"]),
    Route("/data", rows.index),
    Route("/data/{name}/{stream}", rows.table),
    Route("/data/{name}/{stream}/row", rows.row),
)
