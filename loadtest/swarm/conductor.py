"""Starting and ending a run, alone or across workers, and turning its tally into an exit status.

A run ends in two rounds. `hush` stops every poster and gathers the newest acknowledged entry of each
channel; `settle` holds every reader to those. That is how a loss with nothing after it comes to light.
"""

import logging
from collections import Counter
from typing import Any

import gevent
from locust.runners import STATE_MISSING, MasterRunner, WorkerRunner

from loadtest.swarm.run import FAULTS, Run, wait_for

BROKEN = 3  # exit status; locust has 1 for failed requests, and 2 for bad options and crashes
_ANSWER_SECONDS = 15  # for a worker, on top of --settle
_log = logging.getLogger("tailrace.load")
_run: Run | None = None


def current_run() -> Run:
    assert _run is not None, "users are spawned only after test_start"
    return _run


def install(environment: Any, **_: object) -> None:
    # gevent's clock stood still during the imports, so their time would be taken off --run-time.
    gevent.get_hub().loop.update_now()
    runner = environment.runner
    environment.events.test_start.add_listener(_begin)
    if isinstance(runner, WorkerRunner):
        runner.register_message("hush", _answer, concurrent=True)
        runner.register_message("settle", _answer, concurrent=True)
    elif runner is not None:
        _Conductor(environment)


def _begin(environment: Any, **_: object) -> None:
    global _run
    if _run is not None:
        _run.ending = True
    _run = Run(environment)
    if not _run.settings.api_key and not isinstance(environment.runner, MasterRunner):
        _log.error("The writer will refuse every message: set TAILRACE_API_KEY.")


def _play(round: str, heads: dict[str, int]) -> dict[str, int]:
    if _run is None:  # a worker that came late and got no users
        return {}
    return _run.hush() if round == "hush" else _run.settle(heads)


def _answer(environment: Any, msg: Any) -> None:
    answer = _play(msg.type, msg.data)
    if msg.type == "settle" and any(answer.get(kind) for kind in FAULTS):
        environment.process_exit_code = BROKEN
    environment.runner.send_message("answer", {"round": msg.type, "answer": answer})


class _Conductor:
    """Lives in the master, or in the only process."""

    def __init__(self, environment: Any) -> None:
        self._environment = environment
        self._runner = environment.runner
        self._distributed = isinstance(self._runner, MasterRunner)
        self._state = "idle"
        self._workers: set[str] = set()
        self._answers: dict[str, dict[str, dict[str, int]]] = {}
        environment.events.test_start.add_listener(self._start)
        environment.events.test_stopping.add_listener(self._finish)
        environment.events.quitting.add_listener(self._quit)
        if self._distributed:
            self._runner.register_message("answer", self._note_answer)
            environment.events.worker_report.add_listener(self._note_worker)

    def _start(self, **_: object) -> None:
        self._state, self._workers = "running", self._present()
        self._answers = {"hush": {}, "settle": {}}

    def _present(self) -> set[str]:
        workers = self._runner.clients.all if self._distributed else []
        return {worker.id for worker in workers if worker.state != STATE_MISSING}

    def _note_worker(self, client_id: str, **_: object) -> None:
        if self._state == "running":
            self._workers.add(client_id)

    def _note_answer(self, msg: Any, **_: object) -> None:
        self._answers[msg.data["round"]][msg.node_id] = msg.data["answer"]

    def _ask(self, round: str, heads: dict[str, int]) -> list[dict[str, int]]:
        if not self._distributed:
            return [_play(round, heads)]
        asked, answers = self._present(), self._answers[round]
        self._workers |= asked
        for worker in asked:
            self._runner.send_message(round, heads, worker)
        patience = current_run().settings.settle + _ANSWER_SECONDS
        wait_for(lambda: asked & self._present() <= answers.keys(), patience)
        return list(answers.values())

    def _finish(self, **_: object) -> None:
        if self._state != "running":
            return
        self._state = "ending"
        heads: Counter[str] = Counter()
        for answer in self._ask("hush", {}):
            heads |= Counter(answer)
        tally: Counter[str] = Counter()
        for answer in self._ask("settle", dict(heads)):
            tally.update(answer)
        self._judge(tally)
        self._state = "judged"

    def _judge(self, tally: Counter[str]) -> None:
        faults = [f"{tally[kind]} {kind}" for kind in FAULTS if tally[kind]]
        if not tally["delivered"]:
            faults.append("nothing was delivered")
        if silent := self._workers - self._answers["settle"].keys():
            faults.append(f"{len(silent)} of the workers gave no account")
        counts = f"{tally['published']} published, {tally['delivered']} delivered"
        if tally["failed"]:
            counts += f"; failed requests and connections: {tally['failed']}"
        if faults:
            _log.error("FAILED: %s (%s)", ", ".join(faults), counts)
            self._environment.process_exit_code = BROKEN
        else:
            _log.info("PASSED: none lost, repeated or reordered (%s)", counts)

    def _quit(self, **_: object) -> None:
        self._finish()  # on a signal, locust picks its exit status before it stops the users
        if self._state == "ending":
            wait_for(lambda: self._state != "ending", 2 * (current_run().settings.settle + _ANSWER_SECONDS))
        if self._state != "judged" and self._environment.parsed_options.headless:
            _log.error("FAILED: the run did not take place, or was not checked to its end")
            self._environment.process_exit_code = BROKEN
