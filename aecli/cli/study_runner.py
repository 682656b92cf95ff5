"""Runs a study's jobs. The terminal gets a line for each specimen, and the logs get the rest.

A worker is a process that runs one job after another. Python and its libraries thus load only once
for each worker, and a job that crashes or is killed does not end the others.
"""

import bisect
import contextlib
import logging
import multiprocessing
import os
import shlex
import signal
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from graphlib import TopologicalSorter
from multiprocessing.connection import Connection, wait
from pathlib import Path

from aecli.cli import app, terminal
from aecli.errors import AecliError, listing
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

_LINE_WIDTH = 100
# The pages that are named at the end of a run. Each key is the start of a page's path.
_PAGES = {
    "study.html": "The study report",
    "views/study.html": "The page to explore all hits",
    "views/events/": "The page to explore a specimen's events",
    "report.html": "The report on the models",
}
_CRASH = AecliError(
    "its process was killed or crashed", "If memory ran out, run fewer jobs at once"
)


def run_goals(plan: Plan, goals: Sequence[str], workers: int) -> bool:
    """Run the stale jobs of `goals`, even if some fail, and return whether all succeeded."""
    if not (jobs := plan.stale_jobs(goals)):
        terminal.say("Everything is up to date.")
    failed = _Scheduler(plan, jobs, workers).run()
    wanted = {file for goal in goals for file in plan.files_of(goal)}
    made = [file for job in plan.jobs for file in job.outputs if file in wanted]
    made = [file for file in made if (plan.results / file).exists()]
    if "report.html" in made:
        _show_scores(plan)
    for start, name in _PAGES.items():
        if page := next((file for file in made if file.startswith(start)), None):
            terminal.say(f"{name} is {(plan.results / page).absolute()}")
    _list_problems(plan, failed)
    return not failed


def run_job(plan: Plan, job: Job) -> bool:
    """Run one job, stale or not, as a rule of make or Snakemake does."""
    failed = _Scheduler(plan, [job], 1).run()
    _list_problems(plan, failed)
    return not failed


def list_noted_problems(plan: Plan) -> None:
    """List the problems at the end of a run that another program has scheduled."""
    _list_problems(plan, noted_failures(plan))


def _list_problems(plan: Plan, failed: Sequence[Job]) -> None:
    for line in problem_list(plan, failed):
        terminal.tell(line)


def _show_scores(plan: Plan) -> None:
    """Print each model's main score, and say whether it beats its baselines."""
    from aecli.cli.learning import SIMULATED_SCORES, show_main_score
    from aecli.records.learning import Evaluations
    from aecli.store.files import StoredFile

    simulated = False
    for job in (job for job in plan.jobs if job.command == "evaluate"):
        with StoredFile(plan.results / job.outputs[0]) as file:
            simulated |= file.simulated
            terminal.say()
            show_main_score(file.record(Evaluations).models[0])
    if simulated:
        terminal.say(SIMULATED_SCORES)
    terminal.say()


class _JobLines:
    """Prints a line for each specimen, and for each other command, once its jobs have ended."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self._total, self._ended = len(jobs), 0
        self._unfinished = Counter(map(self._group, jobs))
        self._remarks: dict[tuple[str, bool], dict[str, str]] = defaultdict(dict)  # by job

    @staticmethod
    def _group(job: Job) -> tuple[str, bool]:
        """The title of the job's line, and whether that is the name of a specimen."""
        return job.specimen or job.command, bool(job.specimen)

    def add(self, job: Job, remark: str | None) -> None:
        """Count a job that has ended. Its `remark` is None if it was skipped."""
        group = self._group(job)
        self._ended += 1
        self._unfinished[group] -= 1
        if remark is not None:
            self._remarks[group][job.command if job.specimen else job.key] = remark
        if self._remarks[group] and not self._unfinished[group]:
            self._show(*group, self._remarks[group])

    def _show(self, title: str, is_specimen: bool, remarks: Mapping[str, str]) -> None:
        count = f"[{self._ended:>{len(str(self._total))}}/{self._total}] " * (self._total > 1)
        names = listing(filter(None, remarks), len(remarks) if is_specimen else 3)
        lines = [f"{count}{title:<14} {names}".rstrip()]
        indent = " " * (len(count) + 2)
        lines += [f"{indent}{name or title}: {text}" for name, text in remarks.items() if text]
        for line in lines:
            terminal.say(line if len(line) <= _LINE_WIDTH else f"{line[: _LINE_WIDTH - 1]}…")


class _Scheduler:
    """Starts each job once the jobs that make its inputs have ended. Jobs are known by index."""

    def __init__(self, plan: Plan, jobs: Sequence[Job], workers: int) -> None:
        self._plan, self._jobs, self._most_workers = plan, jobs, workers
        maker = {file: index for index, job in enumerate(jobs) for file in job.outputs}
        self._order: TopologicalSorter[int] = TopologicalSorter()
        for index, job in enumerate(jobs):
            self._order.add(index, *(maker[file] for file in job.sources if file in maker))
        self._ready: list[int] = []  # sorted
        self._lost: set[str] = set()  # the results that are missing or incomplete after a failure
        self._failed: list[int] = []
        self._failed_specimens: dict[str, Job] = {}
        self._free: list[Connection] = []
        self._busy: dict[Connection, int] = {}
        self._progress = _JobLines(jobs)

    def run(self) -> list[Job]:
        """Run the jobs, and return those that failed."""
        self._order.prepare()
        with contextlib.ExitStack() as workers:
            while self._order.is_active():
                index = self._next() if len(self._busy) < self._most_workers else None
                if index is None:
                    for connection in wait(self._busy):
                        self._receive(connection)  # type: ignore[arg-type]
                elif self._can_run(self._jobs[index]):
                    self._start(index, workers)
                else:
                    self._lost.update(self._jobs[index].outputs)
                    self._finish(index, None)
        return [self._jobs[index] for index in sorted(self._failed)]

    def _next(self) -> int | None:
        """Take the first job that is ready. A specimen's jobs share a log, so they take turns."""
        for index in self._order.get_ready():
            bisect.insort(self._ready, index)
        at_work = {self._jobs[index].specimen for index in self._busy.values()} - {None}
        for index in self._ready:
            if self._jobs[index].specimen not in at_work:
                self._ready.remove(index)
                return index
        return None

    def _can_run(self, job: Job) -> bool:
        some_pass = len(self._failed_specimens) < len(self._plan.specimens)
        return self._lost.isdisjoint(job.sources) or (job.skips_failed and some_pass)

    def _start(self, index: int, workers: contextlib.ExitStack) -> None:
        job = self._jobs[index]
        # A free worker sends nothing. If its connection can be read, the worker was killed.
        self._free = [each for each in self._free if not wait([each], 0)]
        connection = self._free.pop() if self._free else workers.enter_context(_worker())
        log = self._plan.log_file(job).absolute()
        connection.send((self._plan.results.absolute(), self._words(job), job, log))
        self._busy[connection] = index

    def _words(self, job: Job) -> list[str]:
        """A job's command line. If it goes on without failed specimens, it names them and why."""
        inputs, left_out = job.inputs, []
        if job.skips_failed:
            failed = self._failed_specimens
            theirs = {each.outputs[0] for each in self._plan.jobs if each.specimen in failed}
            inputs = [file for file in inputs if file not in theirs]
            for name, each in failed.items():
                if problem := noted_problem(self._plan, each):
                    reason = f"It failed at {each.command}: {problem.finding}. {problem.remedy}."
                    left_out.append(left_out_flag(name, reason))
        return [job.command, *inputs, f"@{Path(self._plan.folder).name}/{job.name}.args", *left_out]

    def _receive(self, connection: Connection) -> None:
        index = self._busy.pop(connection)
        job = self._jobs[index]
        try:
            problem, warnings = connection.recv()
            self._free.append(connection)
        except (EOFError, OSError):
            problem, warnings = Problem.of(_CRASH, job), []
        note_problem(self._plan, job, problem)
        if problem or self._lost.intersection(job.sources):
            self._lost.update(job.outputs)
        if problem:
            self._failed.append(index)
            if job.specimen:
                self._failed_specimens[job.specimen] = job
            outdated = self._plan.with_dependants([job]).values()
            self._plan.set_aside(file for each in outdated for file in each.outputs)
        self._finish(index, "FAILED" if problem else _brief(warnings))

    def _finish(self, index: int, remark: str | None) -> None:
        self._order.done(index)
        self._progress.add(self._jobs[index], remark)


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


def _work(connection: Connection) -> None:
    """Run the jobs that are sent to this worker, until the connection closes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C, the scheduler ends its workers
    with app.as_program(), contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            connection.send(_outcome(*connection.recv()))


def _outcome(
    results: Path, words: Sequence[str], job: Job, log: Path
) -> tuple[Problem | None, list[str]]:
    """Run a job, sending its output to `log`. Return its problem, if any, and its warnings."""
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
