"""The example tutor, killed, restarted, revised and refitted in the middle of its tests."""

import json
import os
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import httpx

import learnspace as ls

TUTOR = Path(__file__).parents[1] / "examples" / "tutor.py"


def test_no_answer_is_lost(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    environment = os.environ | {"TUTOR": str(tmp_path), "PORT": str(port)}
    server, sent = subprocess.Popen([sys.executable, TUTOR], env=environment), []
    options = {"base_url": f"http://127.0.0.1:{port}", "timeout": 60, "trust_env": False}
    try:
        with httpx.Client(transport=httpx.HTTPTransport(retries=8), **options) as client:

            def send(method, path, body=None):
                return (
                    client.request(method, path, json=body, headers={"Connection": "close"})
                    .raise_for_status()
                    .json()
                )

            names = ["ann", "bo", "cy"]
            asked = {name: send("PUT", f"/learners/{name}", {"grade": 2}) for name in names}
            for turn in range(14):
                if turn in (2, 10):
                    server.kill()
                    server.wait()
                    server = subprocess.Popen([sys.executable, TUTOR], env=environment)
                if turn == 4:
                    course, gone = (
                        ls.load(tmp_path / "course.json"),
                        {asked["ann"]["item"], sent[0][1]},
                    )
                    bank = [(item, item.split("/")[0]) for item in course.items if item not in gone]
                    links = [
                        ("count", "add"),
                        ("add", "subtract"),
                        ("add", "multiply"),
                        ("multiply", "divide"),
                        ("divide", "ratio"),
                    ]
                    structure = ls.Structure.from_prerequisites(links)
                    course.revise(structure=structure, items=[*bank, ("ratio/0", "ratio")]).save(
                        tmp_path / "course.json"
                    )
                if turn in (6, 12):
                    assert send("POST", "/refit") == {"answers": len(sent)}
                for name in names:
                    body = {"key": str(turn), "item": asked[name]["item"], "correct": name != "bo"}
                    sent.append((name, body["item"]))
                    asked[name] = send("POST", f"/learners/{name}/answers", body)
                    assert send("POST", f"/learners/{name}/answers", body) == asked[name]
            assert {own["phase"] for own in asked.values()} == {"practice"}
            ann, bo = (send("GET", f"/learners/{name}") for name in names[:2])
            assert len(ann["to_learn"]) < len(bo["to_learn"]) == 6
    finally:
        server.kill()
        server.wait()
    with closing(sqlite3.connect(tmp_path / "tutor.db")) as database:
        assert (
            database.execute("SELECT person, item FROM answers ORDER BY rowid").fetchall() == sent
        )
        texts = database.execute("SELECT learner FROM learners").fetchall()
    assert [len(json.loads(text)["marks"]) for (text,) in texts] == [14] * 3
