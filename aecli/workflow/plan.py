"""A study's plan as it lies in its folder: the jobs, their arguments files, and which are stale.

The plan's folder lies in the folder of the results. Jobs name their files relative to the latter.
"""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NoReturn

import msgspec

from aecli import __version__
from aecli.errors import AecliError, FileName, UsageError, suggestion
from aecli.records.results import Result

RENEW_RULES = (
    "If your Makefile or Snakefile is from before release 0.3.0, renew it: aecli init . --force"
)


@dataclass(frozen=True)
class Needs:
    threads: int = 1
    memory_mb: int = 1000
    minutes: int = 60


@dataclass(frozen=True, kw_only=True)
class Job:
    rule: str  # the kind of job, by which a cluster's profile may name it
    command: str
    key: str  # tells the jobs of a rule apart: a specimen's file name, a split or a run
    inputs: list[str]  # the results that it takes as its arguments
    after: list[str]  # the results that its flags name
    patterns: list[str]  # its outputs, with {key} for the key
    specimen: str | None  # None if it works on all specimens together
    skips_failed: bool  # it runs even if some specimens have failed, and says which
    needs: Needs

    @property
    def name(self) -> str:
        return f"{self.command}/{self.key}" if self.key else self.command

    @property
    def outputs(self) -> list[str]:
        return [pattern.format(key=self.key) for pattern in self.patterns]

    @property
    def sources(self) -> list[str]:
        return [*self.inputs, *self.after]


@dataclass(frozen=True)
class Plan(Result):
    jobs: list[Job]  # each after those that it needs
    goals: dict[str, list[str]]  # the files that each asks for
    manifest: str
    config: str
    version: str = __version__
    folder: str = ""  # where it was read from

    @classmethod
    def read(cls, folder: FileName) -> "Plan":
        try:
            plan = msgspec.json.decode(Path(folder, "jobs.json").read_bytes(), type=cls)
        except (OSError, msgspec.DecodeError) as error:
            raise AecliError("holds no plan", "Write one with aecli plan", folder) from error
        if plan.version != __version__:
            raise AecliError("is the plan of another release", "Run aecli plan again", folder)
        return replace(plan, folder=str(folder))

    def encoded(self) -> bytes:
        return msgspec.json.encode(replace(self, folder=""))

    @property
    def optional_steps(self) -> NoReturn:
        """A Snakefile of release 0.2.0 reads this first. Stop it, and say how to upgrade."""
        raise UsageError("this Snakefile would skip part of the study", RENEW_RULES)

    @property
    def results(self) -> Path:
        return Path(self.folder).parent

    @cached_property
    def specimens(self) -> list[str]:
        """The specimens' names, as they appear in file names."""
        return list(dict.fromkeys(job.key for job in self.jobs if job.specimen))

    def arguments_file(self, job: Job) -> Path:
        return Path(self.folder, f"{job.name}.args")

    def log_file(self, job: Job) -> Path:
        name = job.key if job.specimen else f"study/{job.name.replace('/', '-')}"
        return self.results / "logs" / f"{name}.log"

    def job_named(self, name: str) -> Job:
        jobs = {job.name: job for job in self.jobs}
        if name not in jobs:
            raise UsageError(f"has no job '{name}'", suggestion(name, jobs), self.folder)
        return jobs[name]

    def files_of(self, goal: str) -> list[str]:
        """The files that a goal asks for. A number stands for that specimen, counted from 1."""
        if goal in self.goals:
            return self.goals[goal]
        if not goal.isdecimal():
            raise UsageError(f"there is no goal '{goal}'", suggestion(goal, self.goals))
        if not 1 <= int(goal) <= len(self.specimens):
            finding = f"there is no specimen {goal}: the study has {len(self.specimens)}"
            raise UsageError(finding, "Count them from 1, without those that are excluded")
        key = self.specimens[int(goal) - 1]
        return [job.outputs[0] for job in self.jobs if job.specimen and job.key == key]

    def needed_jobs(self, goals: Sequence[str]) -> list[Job]:
        wanted = {file for goal in goals for file in self.files_of(goal)}
        for job in reversed(self.jobs):
            if wanted.intersection(job.outputs):
                wanted.update(job.sources)
        return [job for job in self.jobs if wanted.intersection(job.outputs)]

    def stale_jobs(self, goals: Sequence[str]) -> list[Job]:
        """The jobs that make would run for `goals`."""
        needed = self.needed_jobs(goals)
        stale = self.with_dependants(filter(self._is_outdated, needed))
        return [job for job in needed if job.name in stale]

    def with_dependants(self, jobs: Iterable[Job]) -> dict[str, Job]:
        """By name: `jobs`, and all jobs that read their outputs directly or through other jobs."""
        found, unseen = {}, list(jobs)
        while unseen:
            if (job := unseen.pop()).name not in found:
                found[job.name] = job
                unseen += [reader for file in job.outputs for reader in self._readers[file]]
        return found

    @cached_property
    def _readers(self) -> dict[str, list[Job]]:
        readers = defaultdict(list)
        for job in self.jobs:
            for file in job.sources:
                readers[file].append(job)
        return readers

    def _is_outdated(self, job: Job) -> bool:
        sources = [self.arguments_file(job), *(self.results / file for file in job.sources)]
        try:
            made = min((self.results / file).stat().st_mtime_ns for file in job.outputs)
            return made < max(path.stat().st_mtime_ns for path in sources)
        except FileNotFoundError:
            return True

    def set_aside(self, files: Iterable[str]) -> list[str]:
        """Move outdated results to `removed/`, and return those that existed.

        Otherwise `results/features/*.h5` would match them. They are not deleted, since the raw
        files may be gone too.
        """
        found = [file for file in files if (self.results / file).exists()]
        for file in found:
            (target := self.results / "removed" / file).parent.mkdir(parents=True, exist_ok=True)
            with contextlib.suppress(FileNotFoundError):  # another job may be moving it too
                (self.results / file).replace(target)
        return found


def left_out_flag(specimen: str, reason: str) -> str:
    """The flag that makes a report say that a specimen was left out, and why."""
    name = specimen.replace(": ", ":\N{NO-BREAK SPACE}")  # ": " would end the name
    return f"--left-out={name}: {reason}"
