"""Runs a study's jobs. The terminal gets a line for each specimen, and the logs get the rest.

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
from collections import defaultdict
from collections.abc import Iterator, Sequence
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
# The pages that a run ends by naming, by the start of their paths.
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
    """Run the stale jobs of `goals`, as far as each can go, and say whether all succeeded."""
    jobs = plan.stale_jobs(goals)
    failed = _Scheduler(plan, jobs, workers).run()
    wanted = {file for goal in goals for file in plan.files_of(goal)}
    made = [file for job in plan.jobs for file in job.outputs if file in wanted]
    made = [file for file in made if (plan.results / file).exists()]
    if "report.html" in made:
        _show_scores(plan)
    for start, name in _PAGES.items():
        if page := next((file for file in made if file.startswith(start)), None):
            terminal.say(f"{name} is {(plan.results / page).absolute()}")
    if not jobs and "study.html" not in wanted:
        terminal.say("Nothing is stale.")
    _list_problems(plan, failed)
    return not failed


def run_job(plan: Plan, job: Job) -> bool:
    """Run one job, stale or not, as a rule of make or Snakemake does."""
    failed = _Scheduler(plan, [job], 1).run()
    _list_problems(plan, failed)
    return not failed


def list_noted_problems(plan: Plan) -> None:
    """End a run that another program has scheduled."""
    _list_problems(plan, noted_failures(plan))


def _list_problems(plan: Plan, failed: Sequence[Job]) -> None:
    for line in problem_list(plan, failed):
        terminal.tell(line)


def _show_scores(plan: Plan) -> None:
    """Print each model's main score beside those of its baselines."""
    from aecli.records.learning import Evaluations
    from aecli.store.files import StoredFile

    simulated = False
    for job in (job for job in plan.jobs if job.command == "evaluate"):
        with StoredFile(plan.results / job.outputs[0]) as file:
            simulated |= file.simulated
            facts = file.record(Evaluations).models[0].shown()
        terminal.say()
        terminal.show_facts((name, value) for name, value in facts.items() if value)
    if simulated:
        terminal.say("The data is simulated: these scores say nothing about rock.")
    terminal.say()


def _group(job: Job) -> str:
    """What the jobs that share a line on the terminal have in common."""
    return job.specimen or job.command


class _Scheduler:
    def __init__(self, plan: Plan, jobs: Sequence[Job], workers: int) -> None:
        self._plan, self._waiting, self._most_workers = plan, list(jobs), workers
        self._total, self._ended = len(jobs), 0
        self._unmade = {file for job in jobs for file in job.outputs}
        self._lost: set[str] = set()  # the results that a failure has spoilt
        self._failed: list[Job] = []
        self._free: list[Connection] = []
        self._busy: dict[Connection, Job] = {}
        self._unshown: dict[str, list[tuple[Job, str]]] = defaultdict(list)  # with their remarks

    def run(self) -> list[Job]:
        """Run the jobs, and return those that failed."""
        with contextlib.ExitStack() as workers:
            while self._waiting or self._busy:
                while len(self._busy) < self._most_workers and (job := self._next_job()):
                    # A free worker sends nothing, unless it was killed and its connection ended.
                    self._free = [line for line in self._free if not wait([line], 0)]
                    line = self._free.pop() if self._free else workers.enter_context(_worker())
                    log = self._plan.log_file(job).absolute()
                    line.send((self._plan.results.absolute(), self._words(job), job, log))
                    self._busy[line] = job
                self._show_finished()
                for ready in wait(self._busy) if self._busy else ():
                    self._end(ready)  # type: ignore[arg-type]
        self._show_finished()
        return sorted(self._failed, key=self._plan.jobs.index)

    def _words(self, job: Job) -> list[str]:
        """A job's command line. If it goes on without failed specimens, it names them and why."""
        failed = {each.specimen: each for each in self._failed if each.specimen}
        failed = failed if job.skips_failed else {}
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
            failed = {each.specimen for each in self._failed if each.specimen}
            some_pass = len(failed) < len(self._plan.specimens)
            if self._lost.isdisjoint(job.sources) or (job.skips_failed and some_pass):
                return job
            self._ended += 1
            self._unmade.difference_update(job.outputs)
            self._lost.update(job.outputs)
        return None

    def _end(self, line: Connection) -> None:
        job = self._busy.pop(line)
        try:
            problem, warnings = line.recv()
            self._free.append(line)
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
        self._unshown[_group(job)].append((job, "FAILED" if problem else _brief(warnings)))

    def _show_finished(self) -> None:
        """Print a line for each specimen or command whose jobs have ended, and their remarks."""
        unfinished = set(map(_group, [*self._waiting, *self._busy.values()]))
        count = f"[{self._ended:>{len(str(self._total))}}/{self._total}] " * (self._total > 1)
        for group in [group for group in self._unshown if group not in unfinished]:
            ended = self._unshown.pop(group)
            names = [job.command if job.specimen else job.key for job, _ in ended]
            shown = listing(filter(None, names), 7 if ended[0][0].specimen else 3)
            lines = [f"{count}{group:<14} {shown}".rstrip()]
            for name, (_, remark) in zip(names, ended, strict=True):
                lines += [f"{'':{len(count) + 2}}{name or group}: {remark}"] if remark else []
            for line in lines:
                terminal.say(line if len(line) <= _LINE_WIDTH else f"{line[: _LINE_WIDTH - 1]}…")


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
    """Run the jobs that are sent to this worker, until the connection closes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C, the scheduler ends its workers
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
