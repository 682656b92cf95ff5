"""Runs a study's jobs: a line for each on the terminal, and all else in its log.

A worker is a process that takes job after job. So Python and its libraries start once for each
worker, and a job that crashes or is killed ends only itself.
"""

import contextlib
import logging
import multiprocessing
import os
import shlex
import signal
import time
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection, wait
from pathlib import Path

from aecli.cli import app, terminal
from aecli.errors import AecliError
from aecli.store.atomic import write_error
from aecli.workflow.plan import Job, Plan, left_out_flag
from aecli.workflow.problems import (
    Problem,
    in_study_terms,
    note_problem,
    noted_failures,
    noted_problem,
    problem_list,
)

_LINE_WIDTH = 120
_PAGES = {
    "views/study.html": "page of all the hits",
    "study.html": "study report",
    "report.html": "report",
}
_CRASH = AecliError(
    "its process was killed or crashed", "If memory ran out, run fewer jobs at once"
)


def run_goals(plan: Plan, goals: Sequence[str], workers: int) -> bool:
    """Run the stale jobs of `goals`, as far as each can go, and say whether all succeeded."""
    jobs = plan.stale_jobs(goals)
    failed = _Scheduler(plan, jobs, workers).failures()
    wanted = {file for goal in goals for file in plan.files_of(goal)}
    for page, name in _PAGES.items():
        if page in wanted and (path := plan.results / page).exists():
            terminal.say(f"The {name} is {path.absolute()}")
    if not jobs and "study.html" not in wanted:
        terminal.say("Nothing is stale.")
    _list(plan, failed)
    return not failed


def run_job(plan: Plan, job: Job) -> bool:
    """Run one job, stale or not, as a rule of make or Snakemake does."""
    failed = _Scheduler(plan, [job], 1).failures()
    _list(plan, failed)
    return not failed


def list_noted_problems(plan: Plan) -> None:
    """End a run that another program has scheduled."""
    _list(plan, noted_failures(plan))


def _list(plan: Plan, failed: Sequence[Job]) -> None:
    for line in problem_list(plan, failed):
        terminal.tell(line)


class _Scheduler:
    def __init__(self, plan: Plan, jobs: Sequence[Job], workers: int) -> None:
        self._plan, self._waiting, self._most_workers = plan, list(jobs), workers
        self._total, self._ended = len(jobs), 0
        self._unmade = {file for job in jobs for file in job.outputs}
        self._lost: set[str] = set()  # the results that cannot be had whole
        self._failed: list[Job] = []
        self._idle: list[Connection] = []
        self._busy: dict[Connection, Job] = {}

    def failures(self) -> list[Job]:
        with contextlib.ExitStack() as workers:
            while self._waiting or self._busy:
                while len(self._busy) < self._most_workers and (job := self._next_job()):
                    line = self._idle.pop() if self._idle else workers.enter_context(_worker())
                    log = self._plan.log_file(job).absolute()
                    line.send((self._plan.results.absolute(), self._words(job), job, log))
                    self._busy[line] = job
                for ready in wait(self._busy) if self._busy else ():
                    self._end(ready)  # type: ignore[arg-type]
        return sorted(self._failed, key=self._plan.jobs.index)

    def _words(self, job: Job) -> list[str]:
        """A job's command line. One that goes on without some specimens is told which, and why."""
        failed = {each.specimen: each for each in self._failed if each.specimen}
        failed = failed if job.of_those_that_pass else {}
        theirs = {each.outputs[0] for each in self._plan.jobs if each.specimen in failed}
        inputs = [file for file in job.inputs if file not in theirs]
        words = [job.command, *inputs, f"@{Path(self._plan.folder).name}/{job.name}.args"]
        for name, each in failed.items():
            if problem := noted_problem(self._plan, each):
                reason = f"It failed at {each.command}: {problem.finding}. {problem.remedy}."
                words.append(left_out_flag(name, reason))
        return words

    def _next_job(self) -> Job | None:
        """The first job that can start. A specimen has one at a time, as they share its log."""
        at_work = {job.specimen for job in self._busy.values()} - {None}
        for job in list(self._waiting):
            if job.specimen in at_work or self._unmade.intersection(job.sources):
                continue
            self._waiting.remove(job)
            some_pass = len({each.specimen for each in self._failed} - {None}) < len(
                self._plan.specimens
            )
            if self._lost.isdisjoint(job.sources) or (job.of_those_that_pass and some_pass):
                return job
            self._ended += 1
            self._unmade.difference_update(job.outputs)
            self._lost.update(job.outputs)
        return None

    def _end(self, line: Connection) -> None:
        job = self._busy.pop(line)
        try:
            problem, warnings = line.recv()
            self._idle.append(line)
        except (EOFError, OSError):
            problem, warnings = Problem.of(_CRASH, job), []
        note_problem(self._plan, job, problem)
        self._unmade.difference_update(job.outputs)
        if problem or self._lost.intersection(job.sources):
            self._lost.update(job.outputs)
        if problem:
            self._failed.append(job)
            outdated = self._plan.with_dependants([job], among=self._plan.jobs)
            self._plan.set_aside(file for each in outdated for file in each.outputs)
        self._ended += 1
        self._show(job, "FAILED" if problem else _brief(warnings))

    def _show(self, job: Job, remark: str) -> None:
        count = f"[{self._ended:>{len(str(self._total))}}/{self._total}] "
        text = f"{count * (self._total > 1)}{job.command:<15}{job.specimen or job.key:<14} {remark}"
        text = text.rstrip()
        terminal.say(text if len(text) <= _LINE_WIDTH else f"{text[: _LINE_WIDTH - 1]}…")


def _brief(warnings: Sequence[str]) -> str:
    if len(warnings) > 1:
        return f"{len(warnings)} warnings: {warnings[0]}"
    return "".join(warnings)


@contextlib.contextmanager
def _worker() -> Iterator[Connection]:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_work, args=(theirs,))
    process.start()
    theirs.close()
    try:
        yield ours
    except BaseException:
        process.terminate()
        raise
    finally:
        ours.close()
        process.join()


class _Warnings(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.texts: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.texts.append(record.getMessage())


def _work(line: Connection) -> None:
    """A worker's life: it runs the jobs that it is sent, until the line closes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the run hears Ctrl-C, and ends its workers
    with app.as_program(), contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            line.send(_outcome(*line.recv()))


def _outcome(
    results: Path, words: Sequence[str], job: Job, log: Path
) -> tuple[Problem | None, list[str]]:
    """Run a job with all that it prints in `log`. Return its problem, if any, and its warnings."""
    os.chdir(results)
    warnings = _Warnings()
    logging.getLogger().handlers = [warnings]
    errors: list[AecliError] = []
    try:
        log.parent.mkdir(parents=True, exist_ok=True)
        # A specimen's log begins anew with its first step.
        with log.open("a" if job.specimen and job.inputs else "w", encoding="utf-8") as file:
            file.write(f"# {time.strftime('%Y-%m-%d %H:%M:%S')}\n$ aecli {shlex.join(words)}\n")
        with log.open("ab") as file:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
    except OSError as error:
        return Problem.of(write_error(log, error), job), []
    failed = app.run(words, errors)
    problem = Problem.of(errors[0] if errors else _CRASH, job) if failed else None
    return problem, [in_study_terms(text, job.command) for text in warnings.texts]
