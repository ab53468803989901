"""The workload on Apache Flink Agents, as a streaming job on a MiniCluster with state on the heap.

It has no call that sends one turn and returns its reply, so turns and replies cross loopback sockets.
Its event log is off, Python runs in the JVM's process, and records are passed on without bundling.
"""

# Flink Agents compares the action's annotations with its classes, so they must not be strings.
import json
import os
import socket
import sys
import sysconfig
import threading
import urllib.request
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from flink_agents.api.agents.agent import Agent
from flink_agents.api.decorators import action
from flink_agents.api.events.event import InputEvent, OutputEvent
from flink_agents.api.execution_environment import AgentsExecutionEnvironment
from flink_agents.api.runner_context import RunnerContext
from pyflink.common import Configuration, Types
from pyflink.datastream import DataStream, StreamExecutionEnvironment
from pyflink.java_gateway import get_gateway

from benchmarks.workload import CHARGE, Turn, calls_tool, path_for, reply_to

LOOPBACK = "127.0.0.1"
PATIENCE_S = 120
SETTINGS = {
    "parallelism.default": "1",
    "python.execution-mode": "thread",
    "execution.buffer-timeout.interval": "0 ms",
    "rest.address": LOOPBACK,
    "rest.bind-address": LOOPBACK,
    "jobmanager.bind-host": LOOPBACK,
    "taskmanager.bind-host": LOOPBACK,
    "taskmanager.host": LOOPBACK,
}


def lookup_charge(url: str) -> object:
    with urllib.request.urlopen(url, b'{"user": "anonymous"}') as response:
        return json.load(response)


class HelpDesk(Agent):
    @action(InputEvent)
    @staticmethod
    async def answer(event: InputEvent, ctx: RunnerContext) -> None:
        _, turn_id, text, position, tool_url = json.loads(event.input)
        exchange = ctx.short_term_memory.get(turn_id)
        if exchange is None:
            path, charge = path_for(text), None
            if path and calls_tool(text):
                charge = await ctx.durable_execute_async(lookup_charge, tool_url) if tool_url else CHARGE
            exchange = json.dumps([text, path and reply_to(text, path, charge)])
            ctx.short_term_memory.set(turn_id, exchange)
        ctx.send_event(OutputEvent(output=f"[{position}, {exchange}]\n"))


def start_job(turns_port: int, replies_port: int, threads: int) -> Any:
    os.environ["PYTHONPATH"] = os.pathsep.join(
        [str(Path(__file__).parents[2]), sysconfig.get_path("purelib")]
    )
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    configuration = Configuration()
    for key, value in SETTINGS.items():
        configuration.set_string(key, value)
    flink = StreamExecutionEnvironment.get_execution_environment(configuration)
    agents = AgentsExecutionEnvironment.get_execution_environment(flink)
    agents.get_config().set_int("num-async-threads", threads)
    agents.get_config().set_str("event-log.level", "OFF")

    source = DataStream(flink._j_stream_execution_environment.socketTextStream(LOOPBACK, turns_port))
    # The map makes the stream a pickled one, the only kind that an agent accepts.
    keyed = agents.from_datastream(source.map(str), key_selector=lambda line: json.loads(line)[0])
    replies = keyed.apply(HelpDesk()).to_datastream(Types.STRING()).map(str, Types.STRING())
    java = get_gateway().jvm.org.apache.flink
    as_text = java.api.common.serialization.SimpleStringSchema()
    sink = java.streaming.api.functions.sink.legacy.SocketClientSink(LOOPBACK, replies_port, as_text, 0, True)
    replies._j_data_stream.addSink(sink)
    return flink.execute_async()


def accept(server: socket.socket) -> socket.socket:
    server.settimeout(PATIENCE_S)
    connection, _ = server.accept()
    connection.settimeout(PATIENCE_S)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


class Support:
    def __init__(self, name: str, store_dir: str | None, tool_url: str | None) -> None:
        self._tool_url = tool_url
        with socket.create_server((LOOPBACK, 0)) as turns, socket.create_server((LOOPBACK, 0)) as replies:
            threads = 1000 if tool_url else 4
            self._job = start_job(turns.getsockname()[1], replies.getsockname()[1], threads)
            self._turns, self._replies = accept(turns), accept(replies).makefile()

    def _lines(self, turns: Sequence[Turn]) -> bytes:
        rows = ([*turn.values(), position, self._tool_url] for position, turn in enumerate(turns))
        return "".join(json.dumps(row) + "\n" for row in rows).encode()

    def _receive(self, count: int) -> list[str | None]:
        rows = sorted(json.loads(self._replies.readline()) for _ in range(count))
        return [reply for _, (_, reply) in rows]

    def submit(self, turn: Turn) -> str | None:
        self._turns.sendall(self._lines([turn]))
        return self._receive(1)[0]

    def submit_many(self, turns: Sequence[Turn]) -> list[str | None]:
        threading.Thread(target=self._turns.sendall, args=[self._lines(turns)], daemon=True).start()
        return self._receive(len(turns))

    def close(self) -> None:
        self._job.cancel().result()
