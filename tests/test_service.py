"""The example service, killed and restarted under 200 learners."""

import asyncio
import os
import socket
import subprocess
import sys
import zlib
from pathlib import Path

import httpx
from naive import random_blim

import learnspace as ls

EXAMPLES = Path(__file__).parents[1] / "examples"


def is_right(learner, instance):
    return zlib.crc32(f"{learner} {instance}".encode()) % 10 < (9 if int(instance[1]) < learner % 8 else 1)


def uninterrupted(model, learner):
    test = ls.Assessment(model, {item: [f"{item}/{at}" for at in range(4)] for item in model.items}, seed=learner)
    while question := test.next_question():
        test.record(question, is_right(learner, question.instance))
    result = test.result()
    return {"state": sorted(result.state), "probability": result.probability, "ready_to_learn": sorted(result.ready_to_learn)}


async def everyone(port, restart):
    replies = 0

    async def send(client, method, path, body):
        nonlocal replies
        while True:
            try:
                reply = await client.request(method, path, json=body)
            except httpx.TransportError:
                await asyncio.sleep(0.3)
                continue
            replies += 1
            if replies == 800:
                restart()
            return reply.raise_for_status().json()

    async def take(learner):
        async with httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False, verify=False) as client:
            reply = await send(client, "PUT", f"/tests/{learner}", {"seed": learner})
            while question := reply.get("question"):
                answer = question | {"correct": is_right(learner, question["instance"])}
                reply = await send(client, "POST", f"/tests/{learner}/answers", answer)
            return reply

    return await asyncio.wait_for(asyncio.gather(*map(take, range(200))), 240)


def test_the_service_survives_a_kill(tmp_path):
    model, servers = random_blim(1), []
    model.save(tmp_path / "model.json")
    environment = os.environ | {"MODEL": str(tmp_path / "model.json"), "DATABASE": str(tmp_path / "tests.db")}
    # The test keeps the socket, so that no other program can take the port between the servers.
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        command = [sys.executable, "-m", "uvicorn", "service:app", "--fd", str(listener.fileno()), "--log-level", "warning"]

        def stop():
            for server in servers:
                server.kill()
                server.wait()

        def restart():
            stop()
            servers.append(subprocess.Popen(command, cwd=EXAMPLES, env=environment, pass_fds=[listener.fileno()]))

        try:
            restart()
            results = asyncio.run(everyone(listener.getsockname()[1], restart))
        finally:
            stop()
    assert len(servers) == 2
    assert results == [uninterrupted(model, learner) for learner in range(200)]
