"""A tutor that places, teaches and reviews, with its learners in SQLite and a nightly refit.

    pip install fastapi uvicorn
    python examples/tutor.py

The folder `TUTOR` holds the database and `course.json`, which starts as a small course in
arithmetic. To deploy, save another course there: the next request uses it. The tutor has no log-in
of its own, so run it behind your platform's. Every request can be sent again after a failure.
"""

import json
import logging
import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path

import polars as pl
import uvicorn
from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel

import learnspace as ls

FOLDER = Path(os.environ.get("TUTOR", "tutor"))
COURSE = FOLDER / "course.json"
PLACEMENT, DAY = ls.stop.Questions(8), 86_400
SCHEMA = """
CREATE TABLE IF NOT EXISTS learners (
    name TEXT PRIMARY KEY, grade REAL, learner TEXT NOT NULL, test TEXT);
CREATE TABLE IF NOT EXISTS answers (
    person TEXT, key TEXT, item TEXT, correct INTEGER, time REAL, practice INTEGER,
    PRIMARY KEY (person, key));
"""

app = FastAPI()


class Enrolment(BaseModel):
    grade: float | None = None


class Answer(BaseModel):
    key: str
    item: str
    correct: bool
    at: float | None = None


def arithmetic() -> ls.Course:
    links = [("count", "add"), ("add", "subtract"), ("add", "multiply"), ("multiply", "divide")]
    structure = ls.Structure.from_prerequisites(links)
    return ls.Course(structure, [(f"{own}/{n}", own) for own in structure.items for n in range(6)])


@lru_cache(maxsize=1)
def _opened(_version: tuple[int, int]) -> ls.Course:
    course = ls.load(COURSE)
    assert isinstance(course, ls.Course)
    return course


def deployed() -> ls.Course:
    """`save` replaces a file whole, so a request sees the old course or the new one."""
    file = COURSE.stat()
    return _opened((file.st_ino, file.st_mtime_ns))


@contextmanager
def transaction(kind: str = "IMMEDIATE") -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(FOLDER / "tutor.db", timeout=60)) as database, database:
        database.execute(f"BEGIN {kind}")
        yield database


def stored(
    database: sqlite3.Connection, name: str
) -> tuple[ls.CourseLearner, ls.Assessment | None]:
    """A learner, and their placement test while it goes on, under today's course."""
    row = database.execute("SELECT learner, test FROM learners WHERE name = ?", (name,)).fetchone()
    if row is None:
        raise HTTPException(404, "there is no such learner")
    course = deployed()
    test = row[1] and ls.Assessment.from_json(course, row[1], migrate=True)
    return ls.CourseLearner.from_json(course, row[0]), test


def go_on(
    database: sqlite3.Connection,
    name: str,
    learner: ls.CourseLearner,
    test: ls.Assessment | None,
    at: float,
) -> dict[str, str]:
    """Stores a learner, and says what to ask next."""
    question = test.next_question() if test else None
    texts = (learner.to_json(), test.to_json() if test and question else None)
    database.execute("UPDATE learners SET learner = ?, test = ? WHERE name = ?", (*texts, name))
    if question:
        return {"phase": "placement", "item": question.item}
    return {"phase": "practice", "item": learner.next_item(at=at)}


@app.exception_handler(ls.LearnspaceError)
def refuse(_: Request, error: ls.LearnspaceError) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, 409)


@app.put("/learners/{name}")
def enrol(name: str, body: Enrolment) -> dict[str, str]:
    """Enrols a learner unless they exist, and gives their question."""
    learner = deployed().learner(body.grade)
    row = (name, body.grade, learner.to_json(), ls.Assessment(learner, stop=PLACEMENT).to_json())
    with transaction() as database:
        database.execute("INSERT OR IGNORE INTO learners VALUES (?, ?, ?, ?)", row)
        return go_on(database, name, *stored(database, name), time.time())


@app.post("/learners/{name}/answers")
def answer(name: str, body: Answer) -> dict[str, str]:
    """Records an answer once, and gives the next question."""
    at = time.time() if body.at is None else body.at
    with transaction() as database:
        learner, test = stored(database, name)
        row = (name, body.key, body.item, body.correct, at, test is None)
        if database.execute(
            "INSERT OR IGNORE INTO answers VALUES (?, ?, ?, ?, ?, ?)", row
        ).rowcount:
            learner.record(body.item, body.correct, at, practice=test is None)
            if test and body.item in deployed().items:
                test.record(body.item, body.correct)
        return go_on(database, name, learner, test, at)


@app.get("/learners/{name}")
def report(name: str) -> dict[str, object]:
    """What a teacher sees."""
    with transaction("DEFERRED") as database:
        learner, now = stored(database, name)[0], time.time()
    tables = {"to_learn": learner.to_learn(at=now), "to_review": learner.to_review(at=now)}
    return {name: json.loads(table.write_json()) for name, table in tables.items()}


@app.post("/refit")
def refit() -> dict[str, int]:
    """Fits today's course to all the answers, unless another is deployed meanwhile."""
    query = """
        SELECT person, grade, item, correct, time, practice
        FROM answers JOIN learners ON name = person ORDER BY answers.rowid"""
    with transaction("DEFERRED") as database:
        log = pl.read_database(query, database, infer_schema_length=None)
    if log.height:
        fit = (course := deployed()).fit(log)
        if course is deployed():
            fit.save(COURSE)
    return {"answers": log.height}


def nightly() -> None:
    while True:
        time.sleep(DAY - time.time() % DAY)
        try:
            refit()
        except ls.LearnspaceError:
            logging.exception("the refit failed, and the course stays as it was")


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    if not COURSE.exists():
        arithmetic().save(COURSE)
    with closing(sqlite3.connect(FOLDER / "tutor.db")) as setup:
        setup.executescript(SCHEMA)
    threading.Thread(target=nightly, daemon=True).start()
    uvicorn.run(app, port=int(os.environ.get("PORT", 8000)), log_level="warning")
