"""A stateless test server, which keeps its tests in SQLite.

    pip install fastapi uvicorn
    MODEL=model.json DATABASE=tests.db uvicorn service:app

It has no log-in of its own, so run it behind your platform's. Every request can be sent again
after a failure: starting a test, asking for its question and answering it are all idempotent.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel

import learnspace as ls

MODEL = ls.load(os.environ["MODEL"])
#: A real platform would list the keys of its question bank here.
INSTANCES = {item: [f"{item}/{number}" for number in range(4)] for item in MODEL.items}

app = FastAPI()


class Start(BaseModel):
    seed: int | None = None


class Answer(BaseModel):
    item: str
    instance: str
    correct: bool


@contextmanager
def transaction() -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(os.environ["DATABASE"], timeout=60)) as database, database:
        database.execute("BEGIN IMMEDIATE")
        yield database


with transaction() as setup:
    setup.execute("CREATE TABLE IF NOT EXISTS tests (name TEXT PRIMARY KEY, test TEXT NOT NULL)")


def stored(database: sqlite3.Connection, name: str) -> ls.Assessment:
    row = database.execute("SELECT test FROM tests WHERE name = ?", (name,)).fetchone()
    if row is None:
        raise HTTPException(404, "there is no such test")
    return ls.Assessment.from_json(MODEL, row[0], instances=INSTANCES)


def status(test: ls.Assessment) -> dict[str, object]:
    if question := test.next_question():
        return {"question": question._asdict()}
    result = test.result()
    return {"state": sorted(result.state), "probability": result.probability, "ready_to_learn": sorted(result.ready_to_learn)}


@app.exception_handler(ls.LearnspaceError)
def refuse(_: Request, error: ls.LearnspaceError) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, 409)


@app.put("/tests/{name}")
def start(name: str, body: Start) -> dict[str, object]:
    """Starts a test unless it exists, and gives its question or its result."""
    fresh = ls.Assessment(MODEL, INSTANCES, seed=body.seed).to_json(instances=False)
    with transaction() as database:
        database.execute("INSERT OR IGNORE INTO tests VALUES (?, ?)", (name, fresh))
        return status(stored(database, name))


@app.post("/tests/{name}/answers")
def answer(name: str, body: Answer) -> dict[str, object]:
    """Records an answer, and gives the next question or the result."""
    question = ls.Question(body.item, body.instance)
    with transaction() as database:
        test = stored(database, name)
        if question != test.next_question() and question not in dict(test.history):
            raise HTTPException(409, "this question was not asked")
        test.record(question, body.correct)
        database.execute("UPDATE tests SET test = ? WHERE name = ?", (test.to_json(instances=False), name))
        return status(test)
